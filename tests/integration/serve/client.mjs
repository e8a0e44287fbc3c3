// Drives `pacc serve` with a TypeScript SDK's client, and prints the answers as one JSON object.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const { modules, sdk, command, url, token, plan } = JSON.parse(process.argv[2]);
const require = createRequire(`${modules}/`);
const parts =
  sdk === 1
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
    : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport, ElicitRequestSchema } = Object.assign(
  {},
  ...parts.map((part) => require(`@modelcontextprotocol/${part}`)),
);
const questions = [];

async function connect() {
  const transport = url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
    : new StdioClientTransport({ command: command[0], args: command.slice(1) });
  const client = new Client(
    { name: "test", version: "1" },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: "2026-07-28" } } },
  );
  client.setRequestHandler(sdk === 1 ? ElicitRequestSchema : "elicitation/create", (request) => {
    questions.push(request.params.message);
    return { action: "accept", content: { approve: true } };
  });
  await client.connect(transport);
  // From here on, the client checks each result against its tool's output schema.
  await client.listTools();
  return [client, transport];
}

const call = async (client, name, args, ...more) =>
  (await client.callTool({ name, arguments: args }, ...more)).structuredContent;

let [client, transport] = await connect();
const found = await call(client, "find_tools", { query: "pay back" });
const rejected = await call(client, "run_plan", { plan: "step a = refnud(order: 1)" });
const approved = await call(client, "run_plan", { plan: 'step d = delete(name: "x")' });

const abort = new AbortController();
const options = sdk === 1 ? [undefined, { signal: abort.signal }] : [{ signal: abort.signal }];
const cutOff = call(client, "run_plan", { plan }, ...options).then(() => false, () => true);
while (!existsSync("calls.log") || !readFileSync("calls.log", "utf8").includes("hold")) await sleep(10);
if (url) abort.abort();
else process.kill(transport.pid, "SIGKILL");
const wasCutOff = await cutOff;
await client.close();

writeFileSync("7", "");
[client] = await connect();
const resent = await call(client, "run_plan", { plan });
await client.close();
console.log(JSON.stringify({ found, rejected, approved, questions, wasCutOff, resent }));
