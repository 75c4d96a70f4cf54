package hostmemory

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"lull/internal/cgroup"
	. "lull/internal/testkit"
)

func group(t *testing.T, v2 bool, limit, charged, cache int64) cgroup.Group {
	dir := t.TempDir()
	files := map[string]any{
		"memory.limit_in_bytes": limit, "memory.usage_in_bytes": charged,
		"memory.stat": fmt.Sprintf("active_file 7\ntotal_active_file %d\ntotal_inactive_file %d\ntotal_shmem 9", cache/2, cache-cache/2),
	}
	if v2 {
		files = map[string]any{
			"memory.max": "max", "memory.high": limit, "memory.current": charged,
			"memory.stat": fmt.Sprintf("shmem 9\nactive_file %d\ninactive_file 0\nslab_reclaimable %d", cache/2, cache-cache/2),
		}
	}
	for name, value := range files {
		OK(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendln(nil, value), 0o644))
	}
	return cgroup.Group{V2: v2, Dirs: map[string]string{cgroup.Memory: dir}}
}

func TestTheTightestBoundCounts(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 100 {
		want := Reading{Total: 8 << 30, Available: random.Int64N(8<<20) << 10}
		meminfo := fmt.Sprintf("MemTotal:  %d kB\nMemFree: 1 kB\nMemAvailable:  %d kB\n", want.Total>>10, want.Available>>10)
		groups := []cgroup.Group{group(t, false, 9223372036854771712, 1<<30, 0)}
		for range random.IntN(3) {
			limit := 1 + random.Int64N(16<<30)
			charged := 1 + random.Int64N(limit)
			cache := random.Int64N(charged)
			groups = append(groups, group(t, random.IntN(2) == 0, limit, charged, cache))
			want = Reading{min(want.Total, limit), min(want.Available, limit-charged+cache)}
		}
		Equal(t, Must(read(meminfo, groups)), want)
	}
	if _, err := read("MemTotal: 1 kB\n", nil); err == nil {
		t.Fatal("a missing figure was read")
	}
}

func TestThisMachine(t *testing.T) {
	if r := Must(Read()); r.Available <= 0 || r.Available >= r.Total {
		t.Fatal(r)
	}
}

func TestReserves(t *testing.T) {
	for text, want := range map[string]int64{"25%": 1 << 30, "12.5 %": 512 << 20, "0%": 0, "0": 0, "2G": 2 << 30, "Off": 0} {
		reserve := Must(ParseReserve(text))
		Equal(t, reserve.Of(4<<30), want)
		Equal(t, reserve.Off, text == "Off")
	}
	for _, text := range []string{"", "%", "5", "-1%", "91%", "NaN%", "lots"} {
		if _, err := ParseReserve(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParseReserve(f *testing.F) {
	for _, seed := range []string{"5%", "1.5 GiB", "off"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if reserve, err := ParseReserve(text); err == nil && reserve.Of(1<<40) < 0 {
			t.Fatal(reserve)
		}
	})
}
