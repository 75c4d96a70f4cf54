package build

import (
	"math/rand/v2"
	"testing"
	"testing/fstest"

	"lull/api"
	. "lull/internal/testkit"
)

func TestHostsAreNeverReplacedInTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 3))
	for range 2000 {
		// Copies of one build can differ in their times, and different builds can agree.
		copies := make([]api.Version, 4)
		for i := range copies {
			copies[i] = api.Version{Build: string(rune('a' + random.IntN(3))), Committed: random.Int64N(2), Installed: random.Int64N(3)}
		}
		host, replacements := copies[0], 0
		for range 50 {
			if command := copies[random.IntN(len(copies))]; Newer(command, host) {
				Equal(t, command.Committed >= host.Committed, true)
				host, replacements = command, replacements+1
			}
		}
		Equal(t, replacements < len(copies), true)
	}
}

func TestAnInstalledBuildKeepsItsLatestVersion(t *testing.T) {
	builds := t.TempDir()
	install := func(committed string) About {
		programs := fstest.MapFS{idFile: {Data: []byte("abc\n")}, committedFile: {Data: []byte(committed)}}
		for _, name := range []string{Host, Keeper, Sentry, Guest} {
			programs[name] = &fstest.MapFile{Data: []byte("123456789")}
		}
		return Must(Install(programs, builds)).About()
	}
	Equal(t, install("").Committed, 0)
	Equal(t, install("20\r\n").Committed, 20)
	about := install("10\n")
	Equal(t, about.Committed, 20)
	Equal(t, about.Sums[Guest], 0xe3069283)
	Equal(t, Newer(about.Version, Build(builds).Sibling("absent").About().Version), true)
}
