// `npm run test:compose`: docker-compose.yml under Docker. With the argument `build`, Docker also builds the image.
import { condaProgram } from '../bootstrap/conda.mjs';
import { runGuest } from './boot.mjs';
import { ENGINE_NEEDS, prepareEngine } from './engine.mjs';
import { buildFleetImage } from './images.mjs';

function prepare() {
  // Later versions of Compose no longer talk to Debian's engine.
  const options = prepareEngine('compose', [condaProgram('docker-compose', '2.40')]);
  // Only a build needs a network, for apt and npm.
  if (process.argv[2] === 'build') return { ...options, nic: 'user,model=virtio-net-pci' };
  buildFleetImage();
  return options;
}

await runGuest({ script: 'compose.sh', checks: 9, needs: ENGINE_NEEDS, prepare });
