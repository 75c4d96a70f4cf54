"""Records real programs in a 100x30 PTY. README.md says how to run it."""

import fcntl, gzip, http.server, json, os, pty, select, socket, struct, subprocess, sys, termios, threading, time

HOME, NOBODY, KEY = "/tmp/demo", 65534, "sk-ant-made-up-key-for-a-mock-server"
ENV = {
    "HOME": HOME, "PATH": "/usr/bin:/bin", "TERM": "xterm-256color", "COLORTERM": "truecolor",
    "LANG": "C.UTF-8", "SHELL": "/bin/sh", "PS1": "$ ", "USER": "demo",
    "ANTHROPIC_BASE_URL": "http://127.0.0.1:8099", "ANTHROPIC_API_KEY": KEY,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
ANSWERS = {
    b"\x1b[c": b"\x1b[?62;22c", b"\x1b[>c": b"\x1b[>1;277;0c", b"\x1b[?u": b"\x1b[?0u",
    b"\x1b[>0q": b"\x1bP>|Lull\x1b\\", b"\x1b[?2026$p": b"\x1b[?2026;2$y",
}
FILES = {
    "tides.c": "#include <stdio.h>\n\n" + "".join(
        f'/* Tide {n}: 満潮 and cafe\u0301 by the harbour 🌊 */\nint tide{n}(int hour) {{\n'
        f'\tprintf("{"the water rises and falls, " * (n % 6)}%d\\n", hour * {n});\n\treturn {n};\n}}\n'
        for n in range(40)),
    "log.txt": "".join(
        f"\x1b[3{n % 7 + 1}m{n:03}\x1b[0m \x1b[38;2;{n};120;200mboat\x1b[0m {'港に着く harbour ' * (n % 9)}e\u0301\n"
        for n in range(150)),
    ".vimrc": "syntax on\nset number mouse=a title cursorline termguicolors laststatus=2\ncolorscheme desert\n",
    ".tmux.conf": "set -g mouse on\nset -g focus-events on\nset -g set-titles on\nset -g status-right demo\n",
    ".claude.json": json.dumps({
        "hasCompletedOnboarding": True, "theme": "dark",
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {HOME: {"hasTrustDialogAccepted": True}},
    }),
}
REPLY = "## Tides\n\nThe **moon** pulls the sea, and 満潮 comes *twice* a day 🌊.\n\n" + "".join(
    f"{n}. At hour `{n}` the water {'rises and falls and ' * (n % 7)}turns.\n" for n in range(1, 25)
) + "\n```c\nint tide(int hour) { return hour % 12; }\n```\n\n| hour | height |\n|---|---|\n| 6 | high |\n"

# A number is a pause in seconds; a string is typed.
CLAUDE = [8, "How do tides work?", "\r", 6, "/he", 1, "\x15", "?", 1, "\x1b", 1, "\x0f", 1, "\x0f", 1, "/exit", 1, "\r", 3]
SESSIONS = {
    "vim": ("ls; vim tides.c; echo done", [
        1, "\x06", "\x05\x05\x05", "\x19", "/rises\r", "oa new line 日本語\x1b", 1, "3dd", ":vsplit log.txt\r", "\x04",
        "Vjj", "\x1b", 1, ":split\r", "G", "\x15", ":!echo shell\r", "\r", ":qa!\r", 1]),
    "less": ("head -40 log.txt; less -R log.txt; less -RX log.txt", [
        1, " ", "jjj", "kk", "/harbour\r", "n", "G", "b", "-S\r", "\x1bOC", "q", " ", "k", "q", 1]),
    "htop": ("sleep 60 & sleep 70 & htop -d 5 -u nobody", [2, "\x1bOB", "t", 1, "\x1bOQ", "\x1bOB", "\x1b[21~", "/sl", "\r", "h", " ", "q", 1]),
    "tmux": ("tmux -S /tmp/demo/socket -f .tmux.conf", [
        2, "cat log.txt\r", "\x02%", "vim tides.c\r", 1, "\x06", '\x02"', "seq 50\r", "\x02[", "\x1b[5~", "q",
        "\x02z", "\x02z", "\x02c", "\x02t", "q", "\x02:kill-server\r", 1]),
    "claude": ("CLAUDE_CODE_NO_FLICKER=0 /mnt/claude", CLAUDE),
    "claude-fullscreen": ("CLAUDE_CODE_NO_FLICKER=1 /mnt/claude", CLAUDE),
}


class Messages(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        usage = {"input_tokens": 10, "output_tokens": 10}
        self.event("message_start", message={
            "id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage})
        self.event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for i in range(0, len(REPLY), 80):
            self.event("content_block_delta", index=0, delta={"type": "text_delta", "text": REPLY[i:i + 80]})
            time.sleep(0.1)
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
        self.event("message_stop")

    def event(self, name, **fields):
        self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode())

    def log_message(self, *_):
        pass


def record(command, steps):
    pid, fd = pty.fork()
    if pid == 0:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
        os.fchown(0, NOBODY, NOBODY)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        os.chdir(HOME)
        os.execve("/bin/sh", ["sh", "-c", command], ENV)
    output = b""
    for step in steps:
        if isinstance(step, str):
            os.write(fd, step.encode())
            step = 0.3
        end = time.time() + step
        while select.select([fd], [], [], max(end - time.time(), 0))[0]:
            try:
                chunk = os.read(fd, 65536)
            except OSError:
                return output
            output += chunk
            asked = sorted((chunk.find(query), answer) for query, answer in ANSWERS.items() if query in chunk)
            os.write(fd, b"".join(answer for _, answer in asked))
    return output


if os.getpid() != 1:
    sys.exit("run this in new namespaces, as README.md says")
claude_dir, names = sys.argv[1], sys.argv[2:] or SESSIONS
socket.sethostname("demo")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["mount", "--bind", claude_dir, "/mnt"], check=True)
subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/tmp"], check=True)
os.mkdir(HOME)
os.chown(HOME, NOBODY, NOBODY)
for name, text in FILES.items():
    with open(f"{HOME}/{name}", "w") as file:
        file.write(text)
        os.fchown(file.fileno(), NOBODY, NOBODY)
threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", 8099), Messages).serve_forever, daemon=True).start()
for name in names:
    with open(f"{name}.gz", "wb") as file:
        file.write(gzip.compress(record(*SESSIONS[name]), mtime=0))
