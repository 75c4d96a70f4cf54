package disktool

import (
	"fmt"

	"lull/internal/engine"
)

var (
	errTooLarge = fmt.Errorf("the layer holds more than the limit of %d GiB", engine.MaxLayerBytes>>30)
	errTooMany  = fmt.Errorf("the layer holds more than the limit of %d entries", engine.MaxLayerEntries)
)

// budget is what a layer has used of its limits.
type budget struct{ entries, bytes int64 }

// spend comes before an entry is made. A long name counts as several, which bounds the
// memory that names take.
func (b *budget) spend(name string, bytes int64) error {
	if b.entries += 1 + int64(len(name)/256); b.entries > engine.MaxLayerEntries {
		return errTooMany
	}
	if bytes = max(bytes, 0); bytes > engine.MaxLayerBytes-b.bytes {
		return errTooLarge
	}
	b.bytes += bytes
	return engine.CheckRoom("/", bytes)
}
