// For the two toolchains that have no single command to compile one file.

/**
 * For `node -e`. It uses the TypeScript that `tsc` belongs to, and checks syntax but not types: a host seldom has
 * Node's type declarations, without which no program that reads stdin would compile.
 */
export const TRANSPILE_TYPESCRIPT = `const fs = require('fs');
const tsc = process.env.PATH.split(':').map((bin) => bin + '/tsc').find(fs.existsSync);
const ts = require(require('path').join(fs.realpathSync(tsc), '../..'));
const compilerOptions = { target: 'es2020', module: 'commonjs', esModuleInterop: true };
for (const fileName of ts.sys.readDirectory('.', ['.ts'], ['**/*.d.ts'])) {
  const made = ts.transpileModule(ts.sys.readFile(fileName), { fileName, compilerOptions, reportDiagnostics: true });
  process.stderr.write(ts.formatDiagnostics(made.diagnostics, ts.createCompilerHost({})));
  if (made.diagnostics.length > 0) process.exitCode = 1;
  fs.writeFileSync(fileName.replace(/ts$/, 'js'), made.outputText);
}`;

/** For `sh -c`. It calls the SDK's compiler directly, since `dotnet build` needs a project and takes far longer. */
export const COMPILE_WITH_DOTNET = `root=$(dirname "$(readlink -f "$(command -v dotnet)")")
for csc in "$root"/sdk/*/Roslyn/bincore/csc.dll; do :; done
for refs in "$root"/packs/Microsoft.NETCore.App.Ref/*/ref/*; do :; done
for ref in "$refs"/*.dll; do set -- "$@" "-r:$ref"; done
printf 'global using System%s;' '' .IO .Linq .Collections.Generic .Threading .Threading.Tasks >/tmp/usings.cs
printf '{"runtimeOptions":{"rollForward":"Major","framework":{"name":"Microsoft.NETCore.App","version":"%s.0"}}}' \\
  "\${refs##*/net}" >main.runtimeconfig.json
exec dotnet "$csc" -nologo -optimize -out:main.dll "$@" /tmp/usings.cs Main.cs`;
