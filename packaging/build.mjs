#!/usr/bin/env node
// Builds what is published besides the programs: the npm packages, the Claude Code plugin with its
// programs, and the entry for the MCP registry.
//
// Usage: node packaging/build.mjs OWNER/REPOSITORY PROGRAMS OUTPUT
// PROGRAMS has a folder waystation-TARGET for each platform, as the release archives unpack.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

const SOURCE = fileURLToPath(new URL("..", import.meta.url));
/** `uname` is what `plugin/run` looks a program up by. That script does not run on Windows. */
const PLATFORMS = [
  { target: "x86_64-unknown-linux-musl", system: "linux", cpu: "x64", uname: "Linux-x86_64" },
  { target: "aarch64-unknown-linux-musl", system: "linux", cpu: "arm64", uname: "Linux-aarch64" },
  { target: "x86_64-apple-darwin", system: "darwin", cpu: "x64", uname: "Darwin-x86_64" },
  { target: "aarch64-apple-darwin", system: "darwin", cpu: "arm64", uname: "Darwin-arm64" },
  { target: "x86_64-pc-windows-msvc", system: "win32", cpu: "x64" },
];

/**
 * @param {string} problem
 * @returns {never}
 */
function fail(problem) {
  console.error(problem);
  process.exit(1);
}

/**
 * @param {string} file
 * @param {object} value
 */
function writeJson(file, value) {
  fs.writeFileSync(file, `${JSON.stringify(value, null, 2)}\n`);
}

/**
 * An archive's download may have lost the permission to run it.
 * @param {string} program
 * @param {string} folder
 */
function copyProgram(program, folder) {
  const copy = path.join(folder, path.basename(program));
  fs.cpSync(program, copy);
  fs.chmodSync(copy, 0o755);
}

const [repository, programs, output] = process.argv.slice(2);
if (!repository || !programs || !output || !/^[\w-]+\/[\w.-]+$/.test(repository)) {
  fail("Usage: node packaging/build.mjs OWNER/REPOSITORY PROGRAMS OUTPUT");
}
const built = PLATFORMS.map((platform) => ({
  name: `waystation-${platform.system}-${platform.cpu}`,
  program: path.join(programs, `waystation-${platform.target}`, platform.system === "win32" ? "waystation.exe" : "waystation"),
  platform,
})).filter(({ program }) => fs.existsSync(program));
if (built.length === 0) fail(`${programs} has no waystation-TARGET/waystation.`);

/** @type {{version: string, description: string, license: string}} */
const { version, description, license } = JSON.parse(fs.readFileSync(path.join(SOURCE, "plugin/.claude-plugin/plugin.json"), "utf8"));
const url = `https://github.com/${repository}`;
const mcpName = `io.github.${repository.split("/")[0]}/waystation`;
const work = fs.mkdtempSync(path.join(os.tmpdir(), "waystation-packages-"));
const destination = path.resolve(output);
fs.mkdirSync(destination, { recursive: true });

/**
 * No package has an install script.
 * @param {{name: string} & Record<string, unknown>} manifest
 * @param {string} program
 * @param {string[]} documents
 */
function pack(manifest, program, documents) {
  const folder = path.join(work, manifest.name);
  copyProgram(program, folder);
  for (const name of documents) fs.cpSync(path.join(SOURCE, name), path.join(folder, name));
  const shared = { version, description, license, repository: { type: "git", url: `git+${url}.git` } };
  writeJson(path.join(folder, "package.json"), { ...manifest, ...shared });
  execFileSync("npm", ["pack", "--silent", "--pack-destination", destination], { cwd: folder, stdio: "inherit" });
}

for (const { name, program, platform } of built) {
  pack({ name, os: [platform.system], cpu: [platform.cpu] }, program, ["LICENSE"]);
}
const optionalDependencies = Object.fromEntries(built.map(({ name }) => [name, version]));
const launcher = { name: "waystation", mcpName, bin: { waystation: "launcher.cjs" }, engines: { node: ">=18" }, optionalDependencies };
pack(launcher, path.join(SOURCE, "packaging/launcher.cjs"), ["LICENSE", "README.md"]);

const marketplace = path.join(work, "waystation-plugin");
for (const name of [".claude-plugin", "plugin", "LICENSE"]) {
  fs.cpSync(path.join(SOURCE, name), path.join(marketplace, name), { recursive: true });
}
for (const { program, platform } of built) {
  if (platform.uname) copyProgram(program, path.join(marketplace, "plugin/programs", platform.uname));
}
execFileSync("tar", ["czf", path.join(destination, "waystation-plugin.tar.gz"), "-C", work, "waystation-plugin"]);

const server = JSON.parse(fs.readFileSync(path.join(SOURCE, "server.json"), "utf8"));
const packages = [{ ...server.packages[0], version }];
writeJson(path.join(destination, "server.json"), { ...server, name: mcpName, version, packages, repository: { url, source: "github" } });
fs.rmSync(work, { recursive: true });
