// Runs one command under @anthropic-ai/sandbox-runtime: node srt.mjs ORDER_FILE
// Its own command line cannot leave the network open, and exits 0 if the command is terminated.
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { pathToFileURL } from "node:url";

const { library, outside, config, command } = JSON.parse(readFileSync(process.argv[2]));
const { SandboxManager } = await import(pathToFileURL(library));
// It puts placeholders for files that it protects in the current folder, so not in the checkout.
process.chdir(mkdtempSync(`${outside}/srt-`));
await SandboxManager.initialize(config);
const wrapped = await SandboxManager.wrapWithSandbox(command);
spawn(wrapped, { shell: true, stdio: "inherit" }).on("exit", (code, signal) => {
  SandboxManager.cleanupAfterCommand();
  process.exit(code ?? 128 + constants.signals[signal]);
});
