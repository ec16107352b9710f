// waystation-managed-plugin: `waystation setup` rewrites this file, and `waystation uninstall` removes it.
//
// opencode tells an MCP server nothing of its sessions. This names the session in each call of a
// waystation tool, and gives the server a socket through which mail starts a turn.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";

export const Waystation = async ({ client }) => {
  const token = randomUUID();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "waystation-"));
  const socket = process.platform === "win32" ? `\\\\.\\pipe\\${path.basename(folder)}` : path.join(folder, "wake");

  const wake = async (push) => {
    if (push.token !== token) return false;
    const session = { id: push.session };
    // Left to the defaults, the turn would take a session out of plan mode.
    const history = await client.session.messages({ path: session });
    const { agent, model } = history.data.findLast((message) => message.info.role === "user").info;
    const body = { agent, model, variant: model?.variant, parts: [{ type: "text", text: push.text }] };
    return (await client.session.promptAsync({ path: session, body })).response.ok;
  };

  const server = net.createServer((connection) => {
    connection.on("error", () => {});
    readline.createInterface({ input: connection }).on("error", () => {}).once("line", async (line) => {
      const taken = await Promise.resolve(line).then(JSON.parse).then(wake).catch(() => false);
      connection.end(`${taken}\n`);
    });
  });
  server.listen(socket).unref();

  // A subagent speaks for the session that started it, but does not take its mail.
  const topmost = async (id) => {
    const parent = (await client.session.get({ path: { id } })).data?.parentID;
    return parent ? topmost(parent) : id;
  };

  return {
    config: async ({ mcp }) => {
      if (!mcp?.waystation) return;
      const ours = { WAYSTATION_OPENCODE_SOCKET: socket, WAYSTATION_OPENCODE_TOKEN: token };
      mcp.waystation.environment = { ...mcp.waystation.environment, ...ours };
    },
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!/^waystation_(ws|waystone)_/.test(tool)) return;
      args._session = await topmost(sessionID);
      args._subagent = args._session !== sessionID;
    },
    dispose: async () => {
      server.close();
      fs.rmSync(folder, { recursive: true, force: true });
    },
  };
};
