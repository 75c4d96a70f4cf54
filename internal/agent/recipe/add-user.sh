# Makes user 1000, or keeps the base's own. It edits the files, since useradd and adduser differ.
touch /etc/passwd /etc/group
name='' group=1000 home='' shell=''
while IFS=: read -r n _ id g _ h s || [ -n "$n" ]; do
	if [ "$id" = 1000 ] && [ -z "$name" ]; then name=$n group=$g home=$h shell=$s; fi
done </etc/passwd
if [ -z "$name" ]; then
	name=$LULL_USER
	! grep -q "^$name:" /etc/passwd /etc/group || name=${name}1000
	grep -q '^[^:]*:[^:]*:1000:' /etc/group || echo "$name:x:1000:" >>/etc/group
fi
# A home must be the user's own, and out of the shared folder.
case $home in '' | / | /nonexistent | /dev/null | /workspace | /workspace/*) home=/home/$name ;; esac
case $shell in */*sh) ;; *) shell=$(command -v bash) ;; esac
others=$(grep -v "^$name:" /etc/passwd || echo root:x:0:0:root:/root:/bin/sh)
printf '%s\n' "$others" "$name:x:1000:$group::$home:$shell" >/etc/passwd
# Without this, PAM keeps the user from sudo.
grep -qs "^$name:" /etc/shadow || (umask 077 && echo "$name:*:::::::" >>/etc/shadow)
if [ ! -d "$home" ]; then
	mkdir -p "$home"
	[ ! -d /etc/skel ] || cp -R /etc/skel/. "$home"
	chown -R "1000:$group" "$home"
fi
mkdir -p /workspace /tmp /etc/sudoers.d
chmod 1777 /tmp
chown "1000:$group" "$home" /workspace
grep -qs '^[#@]includedir /etc/sudoers.d' /etc/sudoers || echo '#includedir /etc/sudoers.d' >>/etc/sudoers
