package agent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func scrub(t *testing.T, agent, name, text string) string {
	t.Helper()
	a, _ := Named(agent)
	return strings.Join(strings.Fields(Must(a.Own.scrub(name, []byte(text)))), " ")
}

func TestSettingsLoseTheirCredentials(t *testing.T) {
	Equal(t, scrub(t, "claude-code", "settings.json", `{
		"model": "opus", "includeCoAuthoredBy": false, "maxTokens": 12345678901234567890, "sandbox": {"enabled": true},
		"env": {"A": "hush"}, "apiKeyHelper": "hush", "awsAuthRefresh": "hush", "otelHeadersHelper": "hush",
		"permissions": {"deny": ["Read(.env)"], "allow": ["Bash(ls)", "Bash(curl -H 'Authorization: Bearer hush0123456789')"]},
		"mcpServers": {"a": {"url": "https://me:hush@a.test", "headers": {"X": "hush"}, "args": ["--api-key", "hush"], "command": "a"}},
		"note": "0123456789abcdef0123456789abcdef"}`),
		`{ "includeCoAuthoredBy": false, "maxTokens": 12345678901234567890, "mcpServers": { "a": { "command": "a" } }, "model": "opus", `+
			`"permissions": { "allow": [ "Bash(ls)" ], "deny": [ "Read(.env)" ] } }`)

	Equal(t, scrub(t, "codex", "config.toml", `model = "m" # hush
sandbox_mode = "read-only"
model_auto_compact_token_limit = 9_000
developer_instructions = """
[not a table] "quoted" # kept
"""
[mcp_servers.a]
command = 'a'
args = [
  "--token",
  "hush",
]
env = { A = "hush" }
http_headers.X = "hush"
bearer_token = """
hush"""
[mcp_servers.a.env]
B = "hush"
[mcp_servers]
b = { url = "https://b.test", "api_key" = "hush" }
[tui]
theme = "dark"`),
		`model = "m" model_auto_compact_token_limit = 9_000 developer_instructions = """ [not a table] "quoted" # kept """ [mcp_servers.a] command = 'a' [mcp_servers] [tui] theme = "dark"`)
}

func TestTextLosesOnlyWhatLooksLikeAKey(t *testing.T) {
	const harmless = "Use token = os.environ.get(name), the task-runner-for-every-project, and basic authentication."
	Equal(t, scrub(t, "pi", "AGENTS.md", harmless), harmless)
	Equal(t, scrub(t, "pi", "skills/a/run.sh", `x sk-ant-api03-hush0123456789abc DB_PASSWORD="hush01234567" pg://me:hush@db`),
		`x REMOVED-BY-LULL DB_PASSWORD="REMOVED-BY-LULL" pg://me:REMOVED-BY-LULL@db`)
}

func TestWhatIsNotCarried(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	lay := exec.Command("sh", "-ec", `mkdir -p .claude/skills .claude/rules store dotfiles; echo mine >dotfiles/notes; echo x >store/db; cd .claude
		ln -s ../dotfiles/notes CLAUDE.md; echo '{' >settings.json; echo x >.credentials.json; echo x >rules/lull-sandbox.md; cd skills
		echo run >run.sh; chmod +x run.sh; echo x >.env; echo x >auth.json; ln -s ../.credentials.json link.md; ln -s ../../store/db db; mkfifo pipe
		head -c 600000 /dev/zero >large; printf '\0' >binary; echo '-----BEGIN OPENSSH PRIVATE KEY-----' >deploy; echo x >shared`)
	lay.Dir = home
	OK(t, lay.Run())
	a, _ := Named("claude-code")
	host := Host{Store: filepath.Join(home, "store"), Exposed: func(path string) bool { return filepath.Base(path) == "shared" }}
	files, skipped := a.Carry(Must(a.Own.CleanChoice("~/.claude/CLAUDE.md, settings.json,skills/,skills/run.sh,rules,agents")), host)
	Equal(t, len(files), 2)
	Equal(t, files[0].Text+files[1].Name, "mine\nskills/run.sh")
	Equal(t, files[1].Executable, true)
	Contains(t, strings.Join(skipped, "\n"), "not a JSON object", `auth.json" (it is named as credentials`, `link.md" (it is named as credentials`, "Lull's store",
		"not a regular file", "over 512 KiB", "not text", "private key", "shared folder", "a file of Lull's", `"agents" (no such file`)

	OK(t, os.Symlink(".", filepath.Join(home, ".claude/skills/loop")))
	OK(t, os.Symlink(".", filepath.Join(home, ".claude/skills/loop2")))
	_, skipped = a.Carry("skills", host)
	Contains(t, strings.Join(skipped, "\n"), "past the first 300")

	for _, choice := range []string{".credentials.json", "skills/../.credentials.json", "../.ssh", "/etc/passwd", "."} {
		_, err := a.Own.CleanChoice(choice)
		Equal(t, err != nil, true)
	}
}
