package lifecycle

import (
	"strings"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// historyOf reads STATE for a user's transition and STATE:REASON for the host's, gap apart.
func historyOf(text string, gap time.Duration) (history []api.Transition) {
	var last api.Transition
	for word := range strings.FieldsSeq(text) {
		to, reason, byHost := strings.Cut(word, ":")
		if last = (api.Transition{Time: last.Time.Add(gap), From: last.To, To: api.State(to), Reason: reason, Actor: "ann"}); byHost {
			last.Actor = api.ActorHost
		}
		history = append(history, last)
	}
	return history
}

func TestOnlyWhatWasMeantToRunStartsAgain(t *testing.T) {
	for text, want := range map[string]bool{
		"":                             false,
		"running":                      false,
		"running stopped:host_crashed": true,
		"running stopped:host_crashed starting:restart_policy stopped:host_crashed": true,
		"running stopped:vm_crashed stopped":                                        false,
		"running stopping stopped:host_crashed":                                     false,
		"running stopping:idle_timeout stopped:host_crashed":                        false,
		"running stopping running:host_recovered stopped:out_of_memory":             true,
		"running rebooting stopped:host_crashed":                                    true,
		"running pausing paused stopped:vm_crashed":                                 false,
		"running pausing paused hibernating:host_stop stopped:host_crashed":         false,
		"running pausing:idle_timeout paused:idle_timeout stopped:host_crashed":     true,
		"running hibernating:host_stop stopped:host_crashed":                        true,
		"running hibernating hibernated stopped:host_crashed":                       true,
		"stopped creating stopped:host_crashed":                                     false,
	} {
		if MeantToRun(historyOf(text, time.Second)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestOnlyCrashesCloseTogetherAreALoop(t *testing.T) {
	crashes := func(n int, reason string) string {
		return strings.Repeat(" starting:restart_policy running:restart_policy stopped:"+reason, n)
	}
	Equal(t, Looping(historyOf(crashes(MaxCrashes, "vm_crashed"), time.Second)), true)
	Equal(t, Looping(historyOf(crashes(MaxCrashes-1, "vm_crashed"), time.Second)), false)
	Equal(t, Looping(historyOf(crashes(20, "vm_crashed"), time.Minute)), false)
	Equal(t, Looping(historyOf(crashes(20, "host_crashed"), time.Second)), false)
	Equal(t, Looping(historyOf(crashes(20, "vm_crashed")+" starting running stopped:vm_crashed", time.Second)), false)
}
