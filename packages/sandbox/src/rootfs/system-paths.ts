// The files outside /usr that the programs in a host's /usr need. Every job sees those that exist, read-only.
import { posix } from 'node:path';
import { ttlCache } from '@execfleet/runtime';
import { listDirectory } from './host-files.ts';

// Nothing here is a place where people keep credentials. That rules out gitconfig, npmrc, pip.conf, maven/settings.xml,
// ssl/private, PHP's server settings, R's site files, Chromium's policies and its API keys. Each entry is a pattern for
// whole names, and so is each name in its directory's path.
const NAMES_BY_DIRECTORY = {
  '/etc': [
    // The system
    'alternatives|ld\\.so\\.(cache|conf|conf\\.d)|ld-musl-\\w+\\.path|locale\\.alias|terminfo',
    'debian_version|(os|lsb|alpine|arch|fedora|redhat|system)-release',
    'protocols|services|mime\\.types|magic|crypto-policies',
    // Languages
    'java(-?\\d*-openjdk)?|python\\d[\\d.]*|php\\.(d|ini)|mono|dotnet|octave\\.conf|groovy|tcltk',
    'fpc(-[\\d.]+)?\\.cfg|ocamlfind\\.conf|clang|openmpi',
    // Documents and pictures
    'fonts|groff|manpath\\.config|texmf|texlive|paper(size|specs)|ghostscript|ImageMagick-\\d+|matplotlibrc',
  ],
  '/etc/php\\d*': ['php\\.ini|conf\\.d'],
  '/etc/php/[\\d.]+': ['cli|mods-available'],
  '/etc/R': ['Makeconf|Renviron|javaconf|ldpaths|repositories'],
  '/etc/ssl': ['certs|cert\\.pem|ca-bundle\\.pem|openssl\\.cnf'],
  '/etc/ca-certificates': ['extracted'],
  '/etc/pki': ['java'],
  '/etc/pki/ca-trust': ['extracted'],
  '/etc/pki/tls': ['certs|cert\\.pem|openssl\\.cnf'],
  '/etc/maven': ['logging|m2\\.conf'],
  '/etc/chromium\\.d': ['default-flags|dev-shm|extensions'],
  '/etc/libreoffice': ['registry|sofficerc|psprint\\.conf'],
  '/var/lib': ['texmf|ghostscript|ghc|ocaml|gems|aspell|ca-certificates'],
  '/var/cache': ['fontconfig'],
};

const PATTERNS = Object.entries(NAMES_BY_DIRECTORY).map(([directory, names]) =>
  [...directory.split('/').slice(1), names.join('|')].map((pattern) => new RegExp(`^(${pattern})$`)),
);

const search = ttlCache((root) => {
  const listings = new Map<string, string[]>();
  function matching(directory: string, [pattern, ...rest]: RegExp[]): string[] {
    if (!pattern) return [directory];
    const names = listings.get(directory) ?? listDirectory(root + directory);
    listings.set(directory, names);
    return names.filter((name) => pattern.test(name)).flatMap((name) => matching(posix.join(directory, name), rest));
  }
  return { paths: PATTERNS.flatMap((patterns) => matching('/', patterns)), directories: [...listings.keys()] };
});

/** `root` is '' for this host. */
export function builtInSystemPaths(root: string): string[] {
  return search(root).paths;
}

/** The directories of this host in which one of those paths would appear. */
export function systemPathDirectories(): string[] {
  return search('').directories;
}
