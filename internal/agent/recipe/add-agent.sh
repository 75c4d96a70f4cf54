# Installs the agent's newest version in /opt/lull/agent, with a launcher on the PATH.
tools=/opt/lull/node package=/opt/lull/agent/lib/node_modules/$LULL_PACKAGE launcher=/usr/local/bin/$LULL_COMMAND
libc=glibc
# Of Node's libraries, many a base lacks only this one.
if $tools/bin/node -e '' 2>&1 | grep -q libatomic && [ -d /etc/ld.so.conf.d ]; then
	mkdir $tools/lacking
	cp $tools/libc/libatomic.so.1 $tools/lacking
	echo $tools/lacking >/etc/ld.so.conf.d/zz-lull.conf
	ldconfig || true
fi
if ! $tools/bin/node -e '' 2>/dev/null; then
	if ls /lib/ld-musl-* >/dev/null 2>&1; then libc=musl; fi
	mv $tools/bin/node $tools/libc/node
	printf '#!/bin/sh\nexec %s/ld.so --library-path %s %s/node "$@"\n' $tools/libc $tools/libc $tools/libc >$tools/bin/node
	chmod 755 $tools/bin/node
fi

# npm checks each package against the registry's hash. No package's own script is run. A mirror may
# keep its files at another address, which npm takes for remote.
printf %s "$LULL_QUICK_NPM" >/dev/shm/quick-npm.js
$tools/bin/node --require /dev/shm/quick-npm.js $tools/bin/npm install --global --prefix /opt/lull/agent --libc $libc --ignore-scripts \
	--allow-remote all --cache /dev/shm/npm --no-audit --no-fund --no-update-notifier --loglevel error "$LULL_PACKAGE@latest"

# shellcheck disable=SC2086,SC2116 # echo expands the pattern.
if [ -n "$LULL_NATIVE" ]; then
	program=$(echo "$package"/$LULL_NATIVE)
else
	program="\"\$node\" /opt/lull/agent/bin/$LULL_COMMAND"
fi
mkdir -p /usr/local/bin
rm -f "$launcher"
# The base's own Node comes first on the PATH, if it has one.
# shellcheck disable=SC2016
printf '#!/bin/sh\nnode=%s/node\nexport PATH="$PATH:%s"\n%s\nexec %s "$@"\n' $tools/bin $tools/bin "$LULL_LAUNCH" "$program" >"$launcher"
chmod 755 "$launcher"
if ! said=$(HOME=/dev/shm "$launcher" --version 2>&1); then
	echo "unfit: $LULL_COMMAND does not run on it: $(echo "$said" | head -n 1)"
	exit 1
fi

for file in $LULL_LINKS; do
	if [ -e "$file" ]; then
		echo "unfit: it has a $file of its own, and Lull needs that place"
		exit 1
	fi
	mkdir -p "${file%/*}"
	ln -sf "$LULL_KEPT$file" "$file"
done
git config --system --add include.path "$LULL_KEPT/gitconfig"
