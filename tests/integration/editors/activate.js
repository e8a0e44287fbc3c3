// Activates the extension against stand-ins for VS Code and its client, and prints the command that it would start.

const Module = require("node:module");

const [extension, isTrusted, settings] = [process.argv[2], ...process.argv.slice(3).map((text) => JSON.parse(text))];
const standIns = {
  vscode: {
    workspace: {
      isTrusted,
      getConfiguration: () => ({ inspect: (name) => settings[name] }),
      onDidGrantWorkspaceTrust() {},
      onDidChangeConfiguration() {},
    },
  },
  "vscode-languageclient/node": {
    LanguageClient: class {
      constructor(id, name, server) {
        this.start = () => console.log(JSON.stringify([server.command, ...server.args]));
      }
    },
  },
};

const load = Module._load;
Module._load = (name, ...rest) => standIns[name] ?? load(name, ...rest);
require(extension).activate({ subscriptions: [] });
