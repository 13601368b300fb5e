#!/bin/sh
# PID 1 of the guest. It starts a cluster of one node, and checks infra/kubernetes on it.
# The guest has no network, so every part of the cluster shares one token and trusts the others.
. "$(dirname "$0")/start.sh"
. /run/suite/engine.sh

NODE_IP=10.0.2.15
modprobe nf_conntrack && modprobe dummy numdummies=1
/bin/busybox ip address add $NODE_IP/24 dev dummy0 && /bin/busybox ip link set dummy0 up
/bin/busybox ip route add default via 10.0.2.2
echo 1 > /proc/sys/net/ipv4/ip_forward
echo "nameserver $NODE_IP" > /etc/resolv.conf

cp -r /run/checkout/infra/vm/cluster /run/cluster && cd /run/cluster
echo 'guest,admin,admin,system:masters' > tokens.csv
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
export KUBECONFIG=/run/cluster/kubeconfig.yaml

start containerd --config containerd.toml
start etcd --data-dir /var/lib/etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir /run/cluster/tls --token-auth-file tokens.csv \
  --service-account-issuer guest --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --feature-gates SizeBasedListCostEstimate=false --service-cluster-ip-range 10.96.0.0/24 --kubelet-preferred-address-types InternalIP
await curl -fsk -H 'Authorization: Bearer guest' https://127.0.0.1:6443/readyz
for image in busybox redis execfleet; do ctr --namespace k8s.io images import $IMAGES/$image.tar; done
start kube-controller-manager --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0 --flex-volume-plugin-dir /run/flex \
  --node-monitor-grace-period 10m
start kube-scheduler --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0
start kubelet --kubeconfig $KUBECONFIG --config kubelet.yaml --node-ip $NODE_IP
start kube-proxy --kubeconfig $KUBECONFIG --cluster-cidr 10.88.0.0/24 --conntrack-max-per-core 0
start coredns -conf Corefile
check kubernetes.mjs
