# Installs what the base lacks of the programs that every agent expects.
has() { command -v "$1" >/dev/null; }
missing=
for tool in bash git sudo; do
	has $tool || missing="$missing $tool"
done
# shellcheck disable=SC2086
if [ -z "$missing" ]; then
	exit
elif has apt-get; then
	apt-get update -qq -o Acquire::Languages=none
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
	rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
elif has apk; then
	apk add --no-cache $missing
elif has zypper; then
	zypper --non-interactive install --no-recommends $missing
elif has pacman; then
	pacman -Sy --noconfirm $missing
elif rpm=$(command -v dnf || command -v microdnf || command -v yum); then
	"$rpm" install -y $missing
	"$rpm" clean all
else
	echo "unfit: it lacks$missing, and has no package manager that Lull knows"
	exit 1
fi
