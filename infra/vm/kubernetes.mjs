// `npm run test:kubernetes`: infra/kubernetes on a cluster of one node.
import { condaProgram } from '../bootstrap/conda.mjs';
import { program } from '../bootstrap/system-packages.mjs';
import { runGuest } from './boot.mjs';
import { ENGINE_NEEDS, prepareEngine } from './engine.mjs';
import { buildFleetImage } from './images.mjs';

const VERSION = '1.34';

function prepare() {
  const control = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
  const options = prepareEngine('kubernetes', [
    ...control.map((name) => condaProgram('kubernetes-server', VERSION, name)),
    ...['kubelet', 'kube-proxy'].map((name) => condaProgram('kubernetes-node', VERSION, name)),
    condaProgram('kubernetes-client', VERSION, 'kubectl'),
    condaProgram('etcd', '3.4'),
    condaProgram('coredns', '1.8'),
  ]);
  buildFleetImage();
  return options;
}

const needs = [...ENGINE_NEEDS, program('/usr/lib/cni/bridge', 'containernetworking-plugins'), program('openssl')];
await runGuest({ script: 'kubernetes.sh', checks: 6, needs, prepare });
