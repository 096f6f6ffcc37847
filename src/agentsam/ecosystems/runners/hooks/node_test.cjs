// The pattern is not allowed in NODE_OPTIONS, but the runner hands its own options to each file.
module.exports = (context) => {
  if (!process.execArgv.includes("--test")) return;
  context.claim();
  if (context.chosen) process.execArgv.push(`--test-name-pattern=${context.chosen.ownNames}`);
};
