"""Puts Node and npm in /opt/lull/node, from the npm registry."""
import base64, hashlib, json, os, re, shutil, subprocess, sys, tempfile, urllib.request

ROOT = "/opt/lull/node"
NPM_MAJOR = "12"
ADD_LIBATOMIC = """apt-get update -qq -o Acquire::Languages=none && apt-get install -qq --no-install-recommends libatomic1 &&
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb"""


def find_registry() -> str:
    if mirror := os.environ.get("npm_config_registry"):
        return mirror
    with open("/usr/share/lull/registries") as defaults:
        for line in defaults:
            if line.startswith("npm "):
                return line.split()[1]
    sys.exit("no npm registry is known: set one in the host's ~/.npmrc")


def install(registry: str, package: str, major: str, folder: str, *members: str) -> None:
    brief = {"Accept": "application/vnd.npm.install-v1+json, application/json;q=0.5"}
    versions = json.load(urllib.request.urlopen(urllib.request.Request(registry + package, headers=brief), timeout=60))["versions"]
    releases = [v for v in versions if re.fullmatch(rf"{major}\.\d+\.\d+", v)]
    if not releases:
        sys.exit(f"the registry has no {package} {major}")
    dist = versions[max(releases, key=lambda v: list(map(int, v.split("."))))]["dist"]
    url = dist["tarball"]
    if not url.startswith(registry):
        # A mirror may pass on the address that it was given.
        url = f"{registry}{package}/-/{os.path.basename(url)}"
    data = urllib.request.urlopen(url, timeout=60).read()
    if "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode() not in dist.get("integrity", "").split():
        sys.exit(f"{url} does not have the hash that the registry gives")
    os.makedirs(folder)
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as archive:
        archive.write(data)
        archive.flush()
        subprocess.run(["tar", "-xzf", archive.name, "-C", folder, "--strip-components=1", "--no-same-owner", "--no-same-permissions", "-m", *members], check=True)


def list_libraries() -> str:
    return subprocess.check_output(["ldd", ROOT + "/bin/node"], text=True)


def keep_libraries() -> None:
    """With these, Node runs on a base whose C library is old, or is musl."""
    if "libatomic.so.1 => not found" in list_libraries():
        subprocess.run(ADD_LIBATOMIC, shell=True, check=True)
    os.mkdir(ROOT + "/libc")
    for path in re.findall(r"/\S+", list_libraries()):
        name = os.path.basename(path)
        shutil.copy(path, ROOT + "/libc/" + ("ld.so" if name.startswith("ld-") else name))


try:
    registry = find_registry().rstrip("/") + "/"
    cpu = {"x86_64": "x64", "aarch64": "arm64"}[os.uname().machine]
    install(registry, "node-linux-" + cpu, os.environ["LULL_NODE"], ROOT, "package/bin/node")
    install(registry, "npm", NPM_MAJOR, ROOT + "/lib/node_modules/npm", "--exclude=package/docs", "--exclude=package/man")
except (OSError, ValueError) as error:
    sys.exit(f"cannot fetch Node from the npm registry: {error}")
for program in "npm", "npx":
    os.symlink(f"../lib/node_modules/npm/bin/{program}-cli.js", f"{ROOT}/bin/{program}")
keep_libraries()
