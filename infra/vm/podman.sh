# Sets podman up in a guest, with the default image's name on an image of its own. It is nearly empty, and every container gets the host's /usr over it.
make_host_writable
mkdir /run/image

printf '[storage]\ndriver = "overlay"\nrunroot = "/run/containers"\ngraphroot = "/var/lib/containers"\n' > /etc/containers/storage.conf
cat > /etc/containers/containers.conf << END
[containers]
volumes = ["/usr:/usr:ro"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
END

(
  cd /run/image
  mkdir usr etc opt tmp var
  for link in /bin /sbin /lib*; do cp -P "$link" . 2> /dev/null; done
  for name in alternatives ld.so.cache python3*; do cp -rP /etc/$name etc 2> /dev/null; done
  printf 'root:x:0:0::/:/bin/false\njob:x:65532:65532::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' > etc/passwd
  printf 'root:x:0:\njob:x:65532:\n' > etc/group
  tar c . | podman import --quiet - execfleet-sandbox > /dev/null
)
