// waystation-managed-plugin: `waystation setup` rewrites this file, and `waystation uninstall` removes it.
//
// opencode has no hooks, and tells an MCP server nothing of its sessions. This runs waystation's hook
// for it, names the session in each call, and gives the server a socket through which mail starts a turn.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {import("@opencode-ai/plugin").PluginInput["client"]} Client
 * @typedef {{text?: string, notice?: string, discard?: boolean, behavior?: "allow" | "deny"}} HookAnswer
 * @typedef {{token: string, session: string, text: string}} Push
 */

/** The prompt of the built-in launcher. */
const WORKER_PROMPT = "waystation-worker";
/** Takes the place of a push that the model has meanwhile found in its inbox. */
const ALREADY_READ = "waystation: the mail that started this turn has been read already. Nothing is left to do.";

/** How often held mail looks whether its session's turn has ended. */
const IDLE_POLL_MS = 200;
/** A prompt that has started no turn by now never will. */
const START_LIMIT_MS = 10_000;

/**
 * Pushes on their way into sessions. One for a busy session is held for its next tool result, or for the
 * end of its turn. opencode could put a prompt before a reply that has not seen it, which nothing answers.
 */
class Mail {
  /** @type {Map<string, string[]>} */
  #held = new Map();
  /** @type {Map<string, number>} When each prompt came that has yet to make its session busy. */
  starting = new Map();
  #client;

  /** @param {Client} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * Resolves to whether opencode has taken the push, or it is held.
   * @param {Push} push
   */
  async deliver({ session, text }) {
    if (!this.isHeld(session) && (await this.#isIdle(session))) return this.#startTurn(session, text);
    const held = this.#held.get(session) ?? [];
    this.#held.set(session, [...held, text]);
    // If this fails, no hook has seen the mail, so waystation gives it again.
    if (held.length === 0) this.#awaitIdle(session).catch(() => this.take(session));
    return true;
  }

  /** @param {string} session */
  isHeld(session) {
    return this.#held.has(session);
  }

  /** @param {string} session */
  take(session) {
    const held = this.#held.get(session) ?? [];
    this.#held.delete(session);
    return held.join("\n");
  }

  /** @param {string} session */
  async #isIdle(session) {
    const status = (await this.#client.session.status()).data?.[session]?.type ?? "idle";
    return status === "idle" && Date.now() - (this.starting.get(session) ?? 0) > START_LIMIT_MS;
  }

  /** @param {string} session */
  async #awaitIdle(session) {
    await sleep(IDLE_POLL_MS);
    const isIdle = await this.#isIdle(session);
    if (!this.isHeld(session)) return;
    await (isIdle ? this.#startTurn(session, this.take(session)) : this.#awaitIdle(session));
  }

  /**
   * @param {string} id
   * @param {string} text
   */
  async #startTurn(id, text) {
    this.starting.set(id, Date.now());
    // Left to the defaults, the turn would take a session out of plan mode.
    const history = (await this.#client.session.messages({ path: { id } })).data ?? [];
    const last = history.map(({ info }) => info).findLast((info) => info.role === "user");
    const variant = last && "variant" in last.model ? last.model.variant : undefined;
    const body = { agent: last?.agent, model: last?.model, variant, parts: [{ type: /** @type {const} */ ("text"), text }] };
    return (await this.#client.session.promptAsync({ path: { id }, body })).response.ok;
  }
}

/**
 * Listens for the server's pushes. Returns the variables that lead to it, and what closes it.
 * @param {Mail} mail
 */
function listen(mail) {
  const token = randomUUID();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "waystation-"));
  const socket = process.platform === "win32" ? `\\\\.\\pipe\\${path.basename(folder)}` : path.join(folder, "wake");

  /** @param {string} line */
  const take = async (line) => {
    const push = /** @type {Push} */ (JSON.parse(line));
    return push.token === token && mail.deliver(push);
  };
  const server = net.createServer((connection) => {
    connection.on("error", () => {});
    const lines = readline.createInterface({ input: connection }).on("error", () => {});
    lines.once("line", async (line) => connection.end(`${await take(line).catch(() => false)}\n`));
  });
  server.listen(socket).unref();

  const close = () => {
    server.close();
    fs.rmSync(folder, { recursive: true, force: true });
  };
  return { variables: { WAYSTATION_OPENCODE_SOCKET: socket, WAYSTATION_OPENCODE_TOKEN: token }, close };
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Waystation = async ({ client, directory }) => {
  const mail = new Mail(client);
  const { variables, close } = listen(mail);
  /** @type {{command: string[], environment?: Record<string, string>} | undefined} */
  let server;
  /** @type {Map<string, string>} The part of each session's system prompt that is its memory. */
  const blocks = new Map();
  /** @type {Map<string, Promise<unknown>>} The last hook of each session. The next one waits for it. */
  const lastHooks = new Map();
  /** The process is a spawned worker, with nobody at a terminal. */
  let isWorker = false;

  /**
   * A subagent speaks for the session that started it, but does not take its mail.
   * @param {string} id
   * @returns {Promise<string>}
   */
  const topmost = async (id) => {
    const parent = (await client.session.get({ path: { id } })).data?.parentID;
    return parent ? topmost(parent) : id;
  };

  /**
   * @param {string} id
   * @param {string} event
   * @param {object} details
   * @returns {Promise<HookAnswer>}
   */
  const runHook = async (id, event, details) => {
    const [program, ...words] = server?.command ?? [];
    if (!program) return {};
    const session = await topmost(id);
    const env = { ...process.env, ...server?.environment };
    const child = spawn(program, [...words, "hook", "--client=opencode"], { env, stdio: ["pipe", "pipe", "ignore"] });
    child.on("error", () => child.stdout.destroy());
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify({ session, subagent: session === id ? undefined : id, cwd: directory, event, ...details }));
    const answer = /** @type {HookAnswer} */ (JSON.parse((await readText(child.stdout)) || "{}"));
    if (answer.notice) client.tui.showToast({ body: { message: answer.notice, variant: "info" } }).catch(() => {});
    return answer;
  };

  /**
   * A hook that fails must not fail the turn.
   * @param {string} id
   * @param {string} event
   * @returns {Promise<HookAnswer>}
   */
  const hook = (id, event, details = {}) => {
    const answer = Promise.resolve(lastHooks.get(id)).then(() => runHook(id, event, details)).catch(() => ({}));
    lastHooks.set(id, answer);
    return answer;
  };

  /**
   * @param {string} id
   * @param {"start" | "compacted"} event
   */
  const renewBlock = async (id, event) => {
    blocks.set(id, (await hook(id, event)).text ?? "");
  };

  /** `opencode run` exits when its own session turns idle, so that one never starts, and another does the work. */
  const serveAsWorker = async () => {
    isWorker = true;
    const permission = [{ permission: "question", pattern: "*", action: "deny" }];
    const body = { title: process.env.WAYSTATION_SESSION_NAME, permission };
    const created = await client.session.create({ body, throwOnError: true });
    // The first starts the servers, and the second names the session to ours.
    await client.mcp.status();
    await hook(created.data.id, "idle");
    await new Promise(() => setInterval(() => {}, 2 ** 30));
  };

  /** @param {{id: string, sessionID: string, permission: string, patterns: string[], metadata: object}} request */
  const askPerson = async ({ id, sessionID, permission, patterns, metadata }) => {
    const { behavior } = await hook(sessionID, "permission", { tools: [permission], input: { patterns, ...metadata } });
    const body = { response: /** @type {"once" | "reject"} */ (behavior === "allow" ? "once" : "reject") };
    await client.postSessionIdPermissionsPermissionId({ path: { id: sessionID, permissionID: id }, body });
  };

  return {
    config: async ({ mcp }) => {
      const entry = mcp?.waystation;
      if (entry?.type !== "local" || entry.enabled === false) return;
      entry.environment = { ...entry.environment, ...variables };
      server = entry;
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const prompt = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : [])).join("\n");
      if (prompt === WORKER_PROMPT && process.env.WAYSTATION_ROLE === "worker") await serveAsWorker();
      mail.starting.set(sessionID, Date.now());
      if (!blocks.has(sessionID)) await renewBlock(sessionID, "start");
      const { text, discard } = await hook(sessionID, "prompt", { prompt });
      // The turn cannot be called off any more.
      if (discard) for (const part of parts) if (part.type === "text") part.text = ALREADY_READ;
      // A reply that has begun while the hook ran must not come after this message in the history.
      message.time.created = Date.now();
      // Parts are ordered by their ids.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}w`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const block = sessionID && blocks.get(sessionID);
      if (block) system.push(block);
    },

    "experimental.session.compacting": ({ sessionID }) => renewBlock(sessionID, "compacted"),

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!/^waystation_(ws|waystone)_/.test(tool)) return;
      const session = await topmost(sessionID);
      Object.assign(args, { _session: session, _subagent: session !== sessionID });
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      // An MCP tool's result has `content` in place of `output`. A subagent that has failed has no result.
      const content = result && "content" in result && Array.isArray(result.content) ? result.content : undefined;
      if (!content && typeof result?.output !== "string") return;
      const pushed = mail.take(sessionID);
      const command = tool === "bash" ? args.command : undefined;
      const answer = await hook(sessionID, pushed ? "prompt" : "step", { prompt: pushed, tools: [tool], command });
      const text = [!answer.discard && pushed, answer.text].filter(Boolean).join("\n");
      // Of a long MCP result, only the start is kept.
      if (text && content) content.unshift({ type: "text", text });
      else if (text) result.output += `\n\n${text}`;
    },

    event: async ({ event }) => {
      // The package's types lack the events about permissions and questions.
      const { type, properties } = /** @type {{type: string, properties: any}} */ (event);
      if (type === "session.status") {
        mail.starting.delete(properties.sessionID);
      } else if (type === "session.idle" && blocks.has(properties.sessionID) && !mail.isHeld(properties.sessionID)) {
        await hook(properties.sessionID, "idle");
      } else if (type === "permission.asked" && isWorker) {
        await askPerson(properties);
      } else if (/^(permission|question)\.(asked|replied|rejected)$/.test(type)) {
        await hook(properties.sessionID, type.endsWith("asked") ? "waiting" : "busy");
      } else if (type === "message.part.updated" && isWorker) {
        // This is the worker's log.
        const { part } = properties;
        if (part.type === "text" && part.time?.end) console.log(part.text);
        if (part.type === "tool" && part.state.time?.end) console.log(`[${part.tool}] ${part.state.title ?? part.state.error}`);
      } else if (type === "session.error" && isWorker) {
        console.error(JSON.stringify(properties.error));
      }
    },

    dispose: async () => close(),
  };
};
