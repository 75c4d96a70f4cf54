// npm unpacks through Node's pool of threads, and under gVisor waking one costs far more than
// the call that it makes. This has the main thread make those calls itself.
const fs = require("fs");
for (const name of ["open", "write", "close", "lstat", "mkdir", "futimes"]) {
	fs[name] = (...args) => {
		const done = typeof args.at(-1) === "function" ? args.pop() : () => {};
		try {
			process.nextTick(done, null, fs[name + "Sync"](...args));
		} catch (error) {
			process.nextTick(done, error);
		}
	};
}
