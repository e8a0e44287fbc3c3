// Starts `pacc lsp`. A workspace has no say in the command: only the user's own settings are read.

const os = require("node:os");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
let lastChange = Promise.resolve();

function userSetting(name) {
  const setting = vscode.workspace.getConfiguration("pacc").inspect(name);
  return setting.globalValue ?? setting.defaultValue;
}

function serverCommand() {
  const args = ["lsp"];
  if (vscode.workspace.isTrusted) {
    args.push(...userSetting("trustedFolders").map((folder) => `--trust=${folder}`));
    args.push(...userSetting("tools").map((source) => `--tools=${source}`));
  }
  // Away from the workspace, so that no relative path leads into it.
  return { command: userSetting("path"), args, options: { cwd: os.homedir() } };
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

async function start() {
  const documentSelector = [{ language: "pacc" }, { pattern: "**/*.plan.json" }];
  client = new LanguageClient("pacc", "pacc", serverCommand(), { documentSelector });
  await client.start();
}

// One at a time. The client tells the user of a failure itself, and a corrected setting tries again.
function restart() {
  lastChange = lastChange.then(stop).catch(console.error).then(start).catch(console.error);
  return lastChange;
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("pacc") && restart()),
  );
  return restart();
};

exports.deactivate = () => lastChange.then(stop);
