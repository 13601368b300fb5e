# Stand-ins for the public images that the deployment files name. images.mjs gathers what they copy.
FROM scratch AS debian
ADD debian.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM debian AS node
COPY node /opt/node
# So that npm trusts whatever the host's does.
COPY authorities.crt /opt/node/
ENV NODE_EXTRA_CA_CERTS=/opt/node/authorities.crt
RUN ln -s /opt/node/bin/node /opt/node/bin/npm /opt/node/bin/npx /usr/local/bin/

FROM debian AS redis
RUN groupadd --gid 999 redis && useradd --uid 999 --gid redis redis && install -d -o redis -g redis /data \
 && apt-get update && apt-get install -y --no-install-recommends redis-server && rm -r /var/lib/apt/lists/*
WORKDIR /data
ENTRYPOINT ["redis-server"]

# A job's image, and the container that holds a pod's namespaces.
FROM scratch AS busybox
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
ENTRYPOINT ["/bin/sleep", "inf"]
