// Builds, packs, installs, loads and tests the npm package in this folder.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const exchange = process.argv[2];
const order = JSON.parse(fs.readFileSync(path.join(exchange, "order.json")));
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "agentsam-"));
const env = { ...process.env, CI: "true", npm_config_audit: "false", npm_config_fund: "false" };
env.npm_config_update_notifier = "false";
delete env.NODE_PATH;
const phases = [];

function run(phase, label, argv, cwd) {
  const options = { cwd, env, encoding: "utf8", maxBuffer: 1 << 28, stdio: ["ignore", "pipe", "pipe"] };
  const done = spawnSync(argv[0], argv.slice(1), options);
  const output = `${done.stdout ?? ""}${done.stderr ?? ""}${done.error ?? ""}`.slice(-200_000);
  phases.push({ phase, label, exitCode: done.status ?? 1, output });
  fs.writeFileSync(path.join(exchange, "phases.json"), JSON.stringify(phases));
  return done.status === 0;
}

function build() {
  if (order.install && !run("build", order.install.join(" "), order.install)) return null;
  if (order.build && !run("build", "npm run build", ["npm", "run", "build"])) return null;
  if (!run("build", "npm pack", ["npm", "pack", "--pack-destination", scratch])) return null;
  const tarball = path.join(scratch, fs.readdirSync(scratch).find((name) => name.endsWith(".tgz")));
  fs.copyFileSync(tarball, path.join(exchange, "artifact"));
  return tarball;
}

function install(tarball) {
  const user = path.join(scratch, "user");
  fs.mkdirSync(user);
  fs.writeFileSync(path.join(user, "package.json"), '{"private": true}');
  const label = "Install the tarball in an empty project";
  if (!run("install", label, ["npm", "install", tarball], user) || !order.load) return;
  // A package that offers only `require` is loaded that way.
  const load = `const name = process.argv[1];
    import(name).catch((error) => {
      if (error.code !== "ERR_PACKAGE_PATH_NOT_EXPORTED" && !/json/i.test(error.message)) throw error;
      require(name);
    }).then(() => process.exit(0));`;
  run("load", `import ${order.name}`, [process.execPath, "-e", load, order.name], user);
}

try {
  const tarball = build();
  if (tarball) {
    install(tarball);
    if (order.test) run("tests", order.test, ["sh", "-c", order.test]);
  }
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}
