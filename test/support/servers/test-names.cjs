// Preloaded into a worker in place of DNS. Every name is loopback, and each look-up is noted in the file LOOKUPS.
const { appendFileSync } = require('node:fs');

require('node:dns/promises').lookup = async (name) => {
  appendFileSync(process.env.LOOKUPS, `${name}\n`);
  return [{ address: '127.0.0.1', family: 4 }];
};
