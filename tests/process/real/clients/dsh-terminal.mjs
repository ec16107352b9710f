// Stands in for the browser of `dsh web`: each line of input is a prompt, `/compact` or `/clear`.
import { randomUUID } from "node:crypto";
import readline from "node:readline";

export const name = "terminal";
export const inject = ["apiProxy", "agents", "commands"];

/** @param {any} ctx */
async function converse(ctx) {
  await ctx.get("loader").await();
  /**
   * @param {string} method
   * @param {object} payload
   */
  const request = async (method, payload) => {
    const { result } = await ctx.apiProxy.sessions[method]({ rpcId: randomUUID(), payload });
    if (!result.ok) throw new Error(JSON.stringify(result));
    return result.value;
  };
  const open = async () => (await request("create", { cwd: process.cwd() })).sessionId;

  let sessionId = await open();
  console.log("ready for a prompt");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const text = line.trim();
    if (text === "/clear") sessionId = await open();
    else if (text === "/compact") console.log(await ctx.commands.execute(ctx.agents.get(sessionId), text, [], new AbortController().signal));
    else if (text) await request("prompt", { sessionId, mode: "queue", content: [{ type: "text", text }] });
  }
}

/** @param {unknown} ctx */
export function apply(ctx) {
  converse(ctx).catch(console.error);
}
