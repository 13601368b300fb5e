import { GIB, OPTIONS_WORD as OPTIONS, WORKSPACE } from '@execfleet/protocol';
import { COMPILE_WITH_DOTNET, TRANSPILE_TYPESCRIPT } from './compile-scripts.ts';
import type { LanguageEntry } from './language-schema.ts';

const NATIVE = { run: [`${WORKSPACE}/main`], outputs: ['main'] };

const NODE = { run: ['node', 'main.js'], memory_error: 'JavaScript heap out of memory' };

/** One thread of garbage collection, and a heap that is most of the job's memory, however small that is. */
const JVM = ['-XX:+UseSerialGC', '-XX:-UsePerfData', '-XX:MinRAMPercentage=70', '-XX:MaxRAMPercentage=70'];

const CSHARP = { title: 'C#', source: 'Main.cs', judge0_ids: [51] };

const ENTRIES: Record<string, LanguageEntry | LanguageEntry[]> = {
  bash: {
    title: 'Bash',
    source: 'main.sh',
    check: ['bash', '-O', 'extglob', '-n', 'main.sh'],
    run: ['bash', 'main.sh'],
    judge0_ids: [46],
  },
  c: {
    ...NATIVE,
    title: 'C',
    source: 'main.c',
    compile: ['gcc', '-std=gnu17', '-O2', '-pthread', 'main.c', '-o', 'main', OPTIONS, '-lm'],
    judge0_ids: [50, 48, 49, 103],
  },
  cpp: {
    ...NATIVE,
    title: 'C++',
    source: 'main.cpp',
    compile: ['g++', '-std=gnu++17', '-O2', '-pthread', 'main.cpp', '-o', 'main', OPTIONS],
    compile_limits: { memoryBytes: GIB },
    memory_error: 'std::bad_alloc',
    judge0_ids: [54, 52, 53, 105],
  },
  csharp: [
    {
      ...CSHARP,
      compile: ['mcs', '-optimize+', '-r:System.Numerics', '-out:main.exe', OPTIONS, 'Main.cs'],
      outputs: ['main.exe'],
      run: ['mono', 'main.exe'],
    },
    {
      ...CSHARP,
      compile: ['sh', '-c', COMPILE_WITH_DOTNET, 'sh', OPTIONS],
      outputs: ['main.dll', 'main.runtimeconfig.json'],
      run: ['dotnet', 'main.dll'],
      env: { DOTNET_EnableDiagnostics: '0', DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: '1' },
      memory_error: 'Out of memory',
    },
  ],
  go: {
    ...NATIVE,
    title: 'Go',
    source: 'main.go',
    compile: ['go', 'build', '-buildmode=exe', '-ldflags=-s -w', '-o', 'main', OPTIONS, 'main.go'],
    compile_limits: { memoryBytes: GIB },
    // Since 1.20, Go compiles its standard library too, unless the operator has given it a cache.
    compile_setup: 30_000,
    env: { CGO_ENABLED: '0', GOTOOLCHAIN: 'local', GOPROXY: 'off' },
    judge0_ids: [60, 107],
  },
  java: {
    title: 'Java',
    source: 'Main.java',
    compile: [
      ...['javac', ...[...JVM, '-XX:TieredStopAtLevel=1'].map((flag) => `-J${flag}`)],
      ...['-encoding', 'UTF-8', '-cp', '.:*', '-d', '.', OPTIONS, 'Main.java'],
    ],
    outputs: ['**/*.class'],
    run: ['java', ...JVM, '-XX:NewRatio=4', '-Xss64m', '-cp', '.:*', 'Main'],
    memory_error: 'java.lang.OutOfMemoryError',
    judge0_ids: [62, 91],
  },
  javascript: {
    ...NODE,
    title: 'JavaScript',
    source: 'main.js',
    check: ['node', '--check', 'main.js'],
    judge0_ids: [63, 102],
  },
  php: {
    title: 'PHP',
    source: 'main.php',
    check: ['php', '-l', 'main.php'],
    run: ['php', '-d', 'memory_limit=-1', 'main.php'],
    judge0_ids: [68, 98],
  },
  python: {
    title: 'Python',
    source: 'main.py',
    check: ['python3', '-m', 'py_compile', 'main.py'],
    run: ['python3', 'main.py'],
    memory_error: '\nMemoryError',
    judge0_ids: [71, 109],
  },
  ruby: {
    title: 'Ruby',
    source: 'main.rb',
    check: ['ruby', '-c', 'main.rb'],
    run: ['ruby', 'main.rb'],
    judge0_ids: [72],
  },
  rust: {
    ...NATIVE,
    title: 'Rust',
    source: 'main.rs',
    compile: [
      ...['rustc', '--edition=2021', '--crate-type=bin', '-Copt-level=2', '-Cstrip=symbols'],
      ...['-o', 'main', OPTIONS, 'main.rs'],
    ],
    compile_limits: { memoryBytes: GIB },
    // Without its linker, every submission would be a compile error.
    needs: ['cc'],
    judge0_ids: [73, 108],
  },
  typescript: {
    ...NODE,
    title: 'TypeScript',
    source: 'main.ts',
    compile: ['node', '-e', TRANSPILE_TYPESCRIPT],
    outputs: ['**/*.js'],
    needs: ['tsc'],
    judge0_ids: [74, 101],
  },
};

export const BUILT_IN_LANGUAGES: ReadonlyMap<string, LanguageEntry[]> = new Map(
  Object.entries(ENTRIES).map(([name, entries]) => [name, [entries].flat()]),
);
