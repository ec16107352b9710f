#!/usr/bin/env node
// The command of the npm package. It runs the program from the package for this platform.
"use strict";
const { spawn } = require("node:child_process");

const { platform, arch } = process;
const file = `waystation-${platform}-${arch}/waystation${platform === "win32" ? ".exe" : ""}`;

/** @returns {string} */
function findProgram() {
  try {
    return require.resolve(file);
  } catch {
    console.error(`waystation has no program for ${platform} on ${arch} here. If you install with --omit=optional, leave that out.`);
    return process.exit(1);
  }
}

const program = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
// A client stops its server with a signal, which reaches only this process.
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => program.kill(signal));
}
program.on("error", (error) => {
  console.error(`waystation cannot be run: ${error.message}`);
  process.exit(1);
});
program.on("exit", (code, signal) => {
  if (!signal) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});
