package project

import (
	"slices"
	"strings"
)

// owned lists what the file added under one key.
func (p *Plan) owned(key string) (items []string) {
	for _, entry := range p.Owned {
		if item, ok := strings.CutPrefix(entry, key+" "); ok {
			items = append(items, item)
		}
	}
	return items
}

func (p *Plan) own(key, item string, owned bool) {
	if entry := key + " " + item; !owned {
		p.Owned = without(p.Owned, []string{entry})
	} else if !slices.Contains(p.Owned, entry) {
		p.Owned = append(p.Owned, entry)
	}
}

// Claims returns what to record as owned while the plan is carried out, given what was owned before.
// If that is cut short, the next plan then takes neither the old nor the new for the user's own.
func (p *Plan) Claims(before []string) []string {
	return slices.Concat(before, without(p.Owned, before))
}
