package gitguard

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
)

// harmless lists, by section, the settings that make git run no program and read
// or write no other file, whatever their value. A section that ends in ".*" has a
// subsection, and a lone "*" stands for every name.
var harmless = map[string]string{
	"add": "ignoreerrors", "advice": "*", "am": "keepcr threeway", "apply": "whitespace ignorewhitespace",
	"author": "name email", "committer": "name email", "user": "name email useconfigonly",
	"branch":   "autosetupmerge autosetuprebase sort",
	"branch.*": "merge rebase description vscode-merge-base gh-merge-base github-pr-owner-number github-pr-base-branch",
	"checkout": "defaultremote guess workers", "color": "*", "color.*": "*", "column": "*",
	"commit": "cleanup status verbose",
	"core": `abbrev autocrlf bare bigfilethreshold checkstat commitgraph compression eol filemode ignorecase logallrefupdates longpaths
		multipackindex precomposeunicode preloadindex quotepath repositoryformatversion safecrlf sparsecheckout sparsecheckoutcone
		splitindex symlinks trustctime untrackedcache whitespace`,
	"diff":       "algorithm colormoved context ignoresubmodules indentheuristic mnemonicprefix noprefix renamelimit renames",
	"extensions": "objectformat worktreeconfig", "feature": "manyfiles",
	"fetch": "parallel prune prunetags recursesubmodules writecommitgraph",
	"gc":    "auto autodetach autopacklimit pruneexpire reflogexpire reflogexpireunreachable writecommitgraph",
	"grep":  "linenumber patterntype", "http": "postbuffer version", "index": "version", "init": "defaultbranch",
	"lfs": "repositoryformatversion", "lfs.*": "access locksverify", "log": "date decorate excludedecoration follow",
	"maintenance": "auto strategy", "merge": "autostash conflictstyle ff log renamelimit renames",
	"pack": "threads windowmemory", "protocol": "version", "pull": "ff rebase",
	"push":     "autosetupremote default followtags recursesubmodules",
	"rebase":   "autosquash autostash updaterefs",
	"receive":  "denydeletes denynonfastforwards",
	"remote.*": "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate skipfetchall followremotehead gh-resolved",
	"rerere":   "autoupdate enabled", "status": "branch short showstash showuntrackedfiles submodulesummary",
	"submodule": "active fetchjobs recurse", "submodule.*": "active branch fetchrecursesubmodules ignore shallow", "tag": "sort",
}

// harmlessIf lists the settings that are harmless with some values.
var harmlessIf = map[string]func(value string) bool{
	"remote.*.url": isPlainRemote, "remote.*.pushurl": isPlainRemote, "remote.pushdefault": isPlainRemote, "submodule.*.url": isPlainRemote,
	"branch.*.remote": isPlainRemote, "branch.*.pushremote": isPlainRemote, "extensions.partialclone": isPlainRemote,
	"submodule.*.update":        oneOf("checkout rebase merge none"),
	"extensions.refstorage":     oneOf("files reftable"),
	"receive.denycurrentbranch": oneOf("refuse warn ignore true false"),
	"commit.gpgsign":            oneOf("false"), "tag.gpgsign": oneOf("false"), "core.fsmonitor": oneOf("false"), "index.sparse": oneOf("false"),
	"core.hookspath": oneOf("/dev/null"), "core.pager": oneOf("cat"), "core.editor": oneOf("true"),
}

func oneOf(words string) func(string) bool {
	return func(value string) bool { return slices.Contains(strings.Fields(words), value) }
}

// isPlainRemote passes a name, a path, or an address that git reaches by itself. Any
// other scheme names a helper program.
func isPlainRemote(value string) bool {
	if strings.HasPrefix(value, "-") || strings.ContainsFunc(value, unicode.IsControl) {
		return false
	}
	beforeSlash, _, _ := strings.Cut(value, "/")
	if helper, _, named := strings.Cut(beforeSlash, "::"); named && !strings.Contains(helper, "[") {
		return false
	}
	scheme, rest, isURL := strings.Cut(value, "://")
	switch {
	case !isURL:
		return !strings.Contains(beforeSlash, ":") || isPlainSSH(value)
	case oneOf("ssh git+ssh ssh+git")(scheme):
		decoded, err := url.PathUnescape(rest)
		return err == nil && isPlainSSH(decoded)
	}
	return oneOf("file git http https")(scheme)
}

// isPlainSSH refuses what a shell would act on, since ssh can pass a host's name to one.
func isPlainSSH(address string) bool {
	return !strings.HasPrefix(address, "-") && !strings.ContainsAny(address, "`$;|&<>\"'\\") && !strings.ContainsFunc(address, unicode.IsControl)
}

func (s setting) isHarmless() bool {
	first, last := strings.IndexByte(s.key, '.'), strings.LastIndexByte(s.key, '.')
	section, name := s.key[:first], s.key[last+1:]
	if first != last {
		section += ".*"
	}
	if holds, ok := harmlessIf[section+"."+name]; ok {
		return holds(s.value)
	}
	return harmless[section] == "*" || oneOf(harmless[section])(name)
}

// checkSettings passes text if each setting in it is in old, or is allowed.
func checkSettings(old, text []byte, allowed func(placed) bool) error {
	settings, err := parseConfig(text)
	if err != nil {
		return err
	}
	// What cannot be read vouches for nothing.
	before, _ := parseConfig(old)
	had := map[setting]bool{}
	for _, s := range before {
		had[s.setting] = true
	}
	for _, s := range settings {
		if !had[s.setting] && !allowed(s) {
			// The value may hold a password.
			return fmt.Errorf("it sets %.100q, which is not known to be harmless", s.key)
		}
	}
	return nil
}

// checkConfig is the check of a repository's settings.
//
// Git records each submodule's working folder there, and the guest could then make
// that a link to anywhere. Git finds the folder without the setting, so it is blanked.
func (v view) checkConfig(at string, old, text []byte) error {
	return checkSettings(old, text, func(s placed) bool {
		if s.key == "core.worktree" && strings.Contains(at, "/modules/") {
			copy(text[s.start:s.end], strings.Repeat(" ", s.end-s.start))
			return true
		}
		return s.isHarmless() && (!s.asksForSHA256() || v.bearsSHA256(path.Dir(at)))
	})
}
