package gitguard

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

// agreesWithGit fails if text parses, but git lists something else for it.
func agreesWithGit(t *testing.T, text []byte) (parsed bool) {
	settings, err := parseConfig(text)
	if err != nil {
		return false
	}
	var ours strings.Builder
	for _, s := range settings {
		if ours.WriteString(s.key); !s.bare {
			ours.WriteString("\n" + s.value)
		}
		ours.WriteByte(0)
	}
	cmd := exec.Command("git", "config", "--file", "-", "--no-includes", "--null", "--list")
	cmd.Dir, cmd.Stdin = "/", bytes.NewReader(text)
	theirs, err := cmd.CombinedOutput()
	if untabbed := strings.NewReplacer("\t", " ").Replace; err != nil || untabbed(ours.String()) != untabbed(string(theirs)) {
		t.Fatalf("%q: read as %q, but git says %q (%v)", text, ours.String(), theirs, err)
	}
	return true
}

var wellFormed = []string{
	"", "\ufeff[core]\r\n\tbare\r\n\tA-1 = b \r\n",
	"[a \"B.\\\"\\x]\"] k=\" v ; \" w  x\\\n\ty\\n\\t\\b\\\\ # [c]\n; d\n[E.F]g=\n[h.i \"\"]j = \"\" k \"\"",
	"[a]\nb = c # \\\nd = e\\", "[a] b = \\\n c \\\n",
}

func FuzzParseConfig(f *testing.F) {
	for _, text := range wellFormed {
		Must(parseConfig([]byte(text)))
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agreesWithGit(t, text) })
}

func TestParserAgreesWithGit(t *testing.T) {
	parts := []string{"[", "]", `"`, `\`, "\n", "\n", "\r\n", "\r", " ", "\t", "\v", "=", "#", ";", ".", "-", "n", "B", "1", "é", "[s]", `[s "t"]`, "\nk = "}
	random := rand.New(rand.NewPCG(1, 0))
	for parsed := 0; parsed < 1000; {
		text := []byte("[s]k")
		for range random.IntN(14) {
			text = append(text, parts[random.IntN(len(parts))]...)
		}
		if agreesWithGit(t, text) {
			parsed++
		}
	}
}

func TestOnlyHarmlessSettingsAreAdded(t *testing.T) {
	const old = "[core]\n\teditor = vi\n"
	check := func(added string) error { return view{}.checkConfig("/.git/config", []byte(old), []byte(old+added)) }
	for _, added := range []string{"", "editor=\"v\"i", "[USER]\nName = x", "[color \"diff\"]\nnew = red", "[submodule \"a.b\"]\nupdate = merge"} {
		OK(t, check(added))
	}
	for _, added := range []string{
		"editor = vim", "editor", "[user] name = x\n[core] sshCommand = x", "[user]\nname = x # \\\n[alias] a = !x", "[user \"x\"]\nname = x",
		"[submodule \"a\"]\nupdate = !x", "[remote \"a\"]\nuploadpack = x", "[remote \"a\"]\nvcs = x", "[core.x]\nbare", "[user]\rname = x", "[user]\nname = \x00",
		"[branch \"a\"]\nmergeOptions = -s x", "[includeIf \"gitdir:/\"]\npath = x", "worktree = ..", "fsmonitor", "[url \"ext::x\"]\ninsteadOf = h",
	} {
		if check(added) == nil {
			t.Errorf("%q passed", added)
		}
	}
	for address, plain := range map[string]bool{
		".": true, "../R&D b.git": true, "git@host:a/b": true, "https://u:p@[::1]:8/a": true, "[::1]:a": true,
		"ext::sh x": false, "a::https://b": false, "a://b": false, "$(x):y": false, "-oProxyCommand=x:y": false, "ssh://-x/y": false, "ssh://`x`/y": false, "ssh://%60x%60/y": false,
	} {
		Equal(t, fmt.Sprint(address, isPlainRemote(address)), fmt.Sprint(address, plain))
	}
}

func TestNamesThatAFileSystemMayConfuse(t *testing.T) {
	for name, same := range map[string]string{".Git": ".git", "GIT~1": ".git", ".g\u200cit. ": ".git", "conﬁg": "config", "hoo\u212aſ": "hooks"} {
		Equal(t, fold(name), same)
	}
}
