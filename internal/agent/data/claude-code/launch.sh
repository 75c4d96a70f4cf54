# With this, .claude.json is in the state folder too, and not beside it.
export CLAUDE_CONFIG_DIR="${CLAUDE_CONFIG_DIR:-$HOME/.claude}"
export DISABLE_AUTOUPDATER=1 DISABLE_INSTALLATION_CHECKS=1 IS_SANDBOX=1

# Answer the first-run questions. One is about the key, which it knows by its last 20 characters.
key=${ANTHROPIC_API_KEY:-}
key=${key#"${key%????????????????????}"}
if ! grep -qsF -- "${key:-hasTrustDialogAccepted}" "$CLAUDE_CONFIG_DIR/.claude.json"; then
	"$node" -e '
		const fs = require("fs"), [folder, key] = process.argv.slice(1), file = folder + "/.claude.json";
		fs.mkdirSync(folder, { recursive: true });
		const config = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
		config.hasCompletedOnboarding = true;
		((config.projects ??= {})["/workspace"] ??= {}).hasTrustDialogAccepted = true;
		if (key) ((config.customApiKeyResponses ??= {}).approved ??= []).push(key);
		fs.writeFileSync(file + process.pid, JSON.stringify(config, null, 2), { mode: 0o600 });
		fs.renameSync(file + process.pid, file);
	' "$CLAUDE_CONFIG_DIR" "$key" 2>/dev/null
fi
