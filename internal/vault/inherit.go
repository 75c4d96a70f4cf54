package vault

import (
	"slices"

	"lull/internal/store"
)

// Inherit gives a new sandbox the grants of another, with the same placeholders. From then on
// each can lose them alone.
func (v *Vault) Inherit(sandbox, from string) error {
	return v.changeGrants(sandbox, func([]store.Grant) ([]store.Grant, error) { return slices.Clone(v.grants[from]), nil })
}
