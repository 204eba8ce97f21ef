// A rejected approval under the AI SDK's own mock model. With no argument it runs once. With a
// count, it runs that many times to warm up and as many again, and prints the seconds for one.

import assert from "node:assert/strict";
import { generateText, tool, type ModelMessage } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};
const inputSchema = z.object({ invoiceId: z.string() });

async function rejectedApproval(): Promise<void> {
  let voided = false;
  const input = '{"invoiceId":"inv-1"}';
  const model = new MockLanguageModelV4({
    doGenerate: [
      {
        content: [{ type: "tool-call", toolCallId: "call_1", toolName: "voidInvoice", input }],
        finishReason: { unified: "tool-calls", raw: undefined },
        usage,
        warnings: [],
      },
      {
        content: [{ type: "text", text: "It was not voided." }],
        finishReason: { unified: "stop", raw: undefined },
        usage,
        warnings: [],
      },
    ],
  });
  const execute = (): boolean => (voided = true);
  const tools = { voidInvoice: tool({ description: "Voids an invoice.", inputSchema, execute }) };
  const agent = { model, tools, toolApproval: { voidInvoice: "user-approval" } } as const;
  const messages: ModelMessage[] = [{ role: "user", content: "Void inv-1" }];

  const blocked = await generateText({ ...agent, messages });
  const ask = blocked.content.find((part) => part.type === "tool-approval-request");
  assert.ok(ask);
  messages.push(...blocked.responseMessages, {
    role: "tool",
    content: [{ type: "tool-approval-response", approvalId: ask.approvalId, approved: false }],
  });
  const done = await generateText({ ...agent, messages });
  assert.equal(done.text, "It was not voided.");
  assert.equal(voided, false);
}

async function secondsForOne(count: number): Promise<number> {
  const start = performance.now();
  for (let done = 0; done < count; done++) await rejectedApproval();
  return (performance.now() - start) / 1000 / count;
}

const count = Number(process.argv[2] ?? 0);
if (count > 0) {
  await secondsForOne(count);
  console.log(await secondsForOne(count));
} else {
  await rejectedApproval();
}
