/** Kubernetes starts every command as the container's user, who is root, so a script changes to any other. */
import { ROOT } from "../containers/container.ts"

/** BusyBox's `setpriv` cannot change user. */
const BECOME = `who=\${1%%:*} group= found=; case $1 in *:*) group=\${1#*:} ;; esac; shift
while IFS=: read -r name _ uid gid _ home _; do
  if [ "$name" = "$who" ] || [ "$uid" = "$who" ]; then found=yes; break; fi
done </etc/passwd
[ "$found" ] || case $who in
  *[!0-9]*) echo "the image has no user $who" >&2; exit 126 ;;
  *) name=user$who uid=$who gid=\${group:-0} home=/; echo "$name:x:$uid:$gid::/:/bin/sh" >>/etc/passwd ;;
esac
[ "$HOME" != /root ] || export HOME=$home
if setpriv --reuid 0 true 2>/dev/null; then exec setpriv --reuid "$uid" --regid "\${group:-$gid}" --init-groups "$@"; fi
exec su -m -s /bin/sh -c 'exec "$@"' -- "$name" sh "$@"`

export const asUser = (user: string, argv: ReadonlyArray<string>): ReadonlyArray<string> =>
  user && user !== ROOT ? ["/bin/sh", "-c", BECOME, "sh", user, ...argv] : argv
