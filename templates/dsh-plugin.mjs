// waystation-managed-plugin: `waystation setup` rewrites this file, and `waystation uninstall` removes it.
//
// DSH's own MCP client would serve all sessions as one. This gives each agent a waystation server of
// its own, and runs waystation's hook as the agent's turns go by. All decisions are waystation's.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import readline from "node:readline";
import { text as readText } from "node:stream/consumers";

/**
 * @typedef {import("@deepseek-ai/dsh-agent").Agent} Agent
 * @typedef {import("@deepseek-ai/dsh-llm").UserMessage} UserMessage
 * @typedef {typeof import("@deepseek-ai/dsh-tools")} DeclaresTools
 * @typedef {typeof import("@deepseek-ai/dsh-compaction")} DeclaresCompaction
 * @typedef {typeof import("@deepseek-ai/dsh-sandbox-policy")} DeclaresSandboxPolicy
 * @typedef {[string, ...string[]]} Command
 * @typedef {{text?: string, notice?: string}} HookAnswer
 * @typedef {{name: string, description: string, inputSchema: Record<string, unknown>}} Tool
 */

export const name = "waystation";
export const inject = ["tools", "systemPrompt", "agents"];

/** An MCP connection to one waystation server. */
class Bridge {
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  #calls = new Map();
  #lastId = 0;
  #child;
  isOpen = true;

  /**
   * @param {Command} command
   * @param {string} cwd
   * @param {object} [agent] Without one, the server is no session.
   */
  constructor([program, ...words], cwd, agent) {
    const env = { ...process.env, WAYSTATION_DSH_AGENT: agent ? JSON.stringify(agent) : "" };
    this.#child = spawn(program, words, { cwd, env, stdio: ["pipe", "pipe", "ignore"] });
    this.#child.on("error", (error) => this.#end(error)).on("close", () => this.#end(new Error("waystation has ended")));
    this.#child.stdin.on("error", () => {});
    readline.createInterface({ input: this.#child.stdout }).on("line", (line) => {
      const { id, result, error } = JSON.parse(line);
      if (error) this.#calls.get(id)?.reject(new Error(error.message));
      else this.#calls.get(id)?.resolve(result);
    });
  }

  /** @param {Error} cause */
  #end(cause) {
    this.isOpen = false;
    for (const call of this.#calls.values()) call.reject(cause);
  }

  /** @param {object} frame */
  #send(frame) {
    this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {{meta?: object, signal?: AbortSignal}} options
   */
  async request(method, params = {}, { meta, signal } = {}) {
    const id = ++this.#lastId;
    const call = Promise.withResolvers();
    const cancel = () => {
      this.#send({ method: "notifications/cancelled", params: { requestId: id } });
      call.reject(signal?.reason);
    };
    const client = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "dsh", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    this.#calls.set(id, call);
    signal?.addEventListener("abort", cancel);
    this.#send({ id, method, params: { ...params, _meta: { ...client, ...meta } } });
    try {
      return await call.promise;
    } finally {
      this.#calls.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  close() {
    this.#child.stdin.end();
  }
}

/**
 * A message from this plugin. Its text is no template, unlike that of the system prompt.
 * @param {string} text
 * @param {{form: "notice", summary: string}} [shown] How the person sees it.
 */
function message(text, shown) {
  const content = [{ type: "text", text }];
  return /** @type {UserMessage} */ ({ id: randomUUID(), role: "user", content, source: { kind: "plugin", plugin: name, ...shown } });
}

/** @param {Agent} agent */
const folderOf = (agent) => agent.session.header.cwd ?? process.cwd();

/** @param {HookAnswer} answer */
function messagesOf({ text, notice }) {
  return [...(text ? [message(text)] : []), ...(notice ? [message(notice, { form: "notice", summary: notice })] : [])];
}

/**
 * @param {import("@deepseek-ai/cordis").Context} ctx
 * @param {{command: Command}} config
 */
export async function apply(ctx, { command }) {
  /** @type {Map<Agent, {bridge: Bridge, gone: AbortController}>} Only agents that are no subagents. */
  const sessions = new Map();
  /** @type {WeakMap<Agent["session"], "compacted" | "current">} A session that is missing has had no block yet. */
  const blocks = new WeakMap();
  /** @type {WeakMap<Agent, {tool: string, line: string}[]>} The tools that an agent has used since its last step. */
  const usedTools = new WeakMap();
  /** @type {WeakMap<Agent, Promise<unknown>>} The last hook of each agent. The next one waits for it. */
  const lastHooks = new WeakMap();

  const isHeadless = () => ctx.get("headlessStartup") !== undefined;
  /** @param {Agent} agent */
  const bypasses = ({ session }) => ctx.get("sandboxPolicy")?.resolve({ session }).mode === "danger-full-access";

  /**
   * A subagent speaks for the agent that started it, but does not take its mail.
   * @param {Agent} agent
   * @returns {Agent}
   */
  const topmost = (agent) => {
    const { origin, parentSession } = agent.session.header;
    const parent = origin === "subagent" && parentSession ? ctx.agents.get(parentSession) : undefined;
    return parent ? topmost(parent) : agent;
  };

  /** @param {Agent} agent */
  const sessionOf = (agent) => {
    const top = topmost(agent);
    const known = sessions.get(top);
    if (known?.bridge.isOpen) return known;
    const bridge = new Bridge(command, folderOf(top), { id: top.id, isHeadless: isHeadless(), bypasses: bypasses(top) });
    // The first request makes the session visible.
    bridge.request("tools/list").catch(() => {});
    const session = { bridge, gone: known?.gone ?? new AbortController() };
    sessions.set(top, session);
    return session;
  };

  /** @param {Agent} agent */
  const close = (agent) => {
    sessions.get(agent)?.gone.abort();
    sessions.get(agent)?.bridge.close();
    sessions.delete(agent);
  };

  /**
   * A hook that fails must not fail the turn.
   * @param {Agent} agent
   * @param {string} event
   * @returns {Promise<HookAnswer>}
   */
  const runHook = async (agent, event, details = {}) => {
    const top = topmost(agent);
    const signal = sessions.get(top)?.gone.signal;
    if (!signal) return {};
    const [program, ...words] = command;
    const child = spawn(program, [...words, "hook", "--client=dsh"], { signal, stdio: ["pipe", "pipe", "ignore"] });
    child.on("error", () => child.stdout.destroy());
    child.stdin.on("error", () => {});
    const subagent = top === agent ? undefined : agent.id;
    child.stdin.end(JSON.stringify({ session: top.id, subagent, cwd: folderOf(top), event, bypasses: bypasses(top), ...details }));
    return readText(child.stdout).then(JSON.parse).catch(() => ({}));
  };

  /** @type {typeof runHook} */
  const hook = (agent, event, details) => {
    const answer = Promise.resolve(lastHooks.get(agent)).then(() => runHook(agent, event, details));
    lastHooks.set(agent, answer);
    return answer;
  };

  /** @param {Agent} agent */
  const rest = async (agent) => {
    await hook(agent, "idle");
    // A headless DSH is about to exit, and would take the mail with it.
    if (isHeadless()) return;
    for (const mail of messagesOf(await runHook(agent, "await-mail"))) agent.steer(mail);
  };

  ctx.on("agent/session-start", ({ agent }) => {
    sessionOf(agent);
    if (sessions.has(agent)) void rest(agent);
  });
  ctx.on("agent/status", ({ agent, status }) => {
    if (status === "idle" && sessions.has(agent)) void rest(agent);
  });
  ctx.on("agent/disposed", ({ agent }) => close(agent));
  ctx.effect(() => () => sessions.keys().forEach(close));

  ctx.on("session/event", (session, { type }) => {
    if (type === "compaction/summary") blocks.set(session, "compacted");
    const agent = ctx.agents.get(session.id);
    if (type === "sandbox/mode" && agent) void hook(agent, agent.status === "idle" ? "idle" : "busy");
  });
  ctx.on("tools/result", ({ agent, name: tool, arguments: input }) => {
    const isShell = /^(bash|pwsh)$/.test(tool) && input instanceof Object && "command" in input;
    const line = isShell ? String(input.command) : "";
    if (agent) usedTools.set(agent, [...(usedTools.get(agent) ?? []), { tool, line }]);
  });

  ctx.on("agent/pre-step", async ({ agent, messages, signal }, next) => {
    // The others go first, because one of them may compact the context.
    const decision = await next();
    if (decision.kind === "reject") return decision;

    sessionOf(agent);
    const answers = [];
    const block = blocks.get(agent.session);
    blocks.set(agent.session, "current");
    if (block !== "current") answers.push(await hook(agent, block ?? "start"));
    const typed = messages.filter(({ source }) => source.kind === "user").flatMap(({ content }) => content);
    const prompt = typed.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    const used = usedTools.get(agent) ?? [];
    const done = { tools: used.map(({ tool }) => tool), command: used.map(({ line }) => line).join("\n").trim() };
    answers.push(await hook(agent, prompt ? "prompt" : "step", { prompt, ...done }));
    usedTools.delete(agent);

    const ours = answers.flatMap(messagesOf);
    // A cancelled step drops its messages, and waystation counts these as given.
    if (signal.aborted) ours.forEach((each) => agent.inject(each));
    return { ...decision, messages: [...decision.messages, ...ours] };
  });

  ctx.on("agent/turn-stopping", async ({ agent }) => {
    for (const mail of messagesOf(await hook(agent, "turn-ending"))) agent.steer(mail);
  });

  const lister = new Bridge(command, process.cwd());
  try {
    const { instructions } = await lister.request("server/discover");
    const { tools } = /** @type {{tools: Tool[]}} */ (await lister.request("tools/list"));
    ctx.systemPrompt.variable("waystation", () => instructions);
    ctx.systemPrompt.section({ name, order: 500, text: "{{waystation}}" });
    for (const tool of tools) {
      ctx.tools.register({
        name: tool.name,
        description: tool.description,
        parameters: tool.inputSchema,
        output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text: String(text) }] },
        execute: async (input, { agent, signal }) => {
          if (!agent) throw new Error("Only an agent can call waystation.");
          const meta = { "waystation/subagent": topmost(agent) !== agent };
          const call = { name: tool.name, arguments: input };
          const { content, isError } = await sessionOf(agent).bridge.request("tools/call", call, { meta, signal });
          if (isError) throw new Error(content[0].text);
          return content[0].text;
        },
      });
    }
  } catch (error) {
    // DSH must still start once the program has gone.
    ctx.logger.warn(`waystation has no tools: ${String(error)}`);
  } finally {
    lister.close();
  }
}
