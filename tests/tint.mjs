// Validates WGSL with Tint, Chrome's compiler, on a device that needs no driver and has the default limits.
// Each line of input is a shader as a JSON string. Each answer is a line with `=` and the JSON list of its errors
// and warnings. Other lines are Dawn's own logging.

import { createInterface } from "node:readline";
import { create } from "webgpu";

// Dawn lives only as long as this object does.
globalThis.gpu = create(["backend=null"]);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16"] });

async function problems(code) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  const { messages } = await module.getCompilationInfo();
  const found = messages.map(({ lineNum, type, message }) => ({ line: lineNum, message: `${type}: ${message}` }));
  if (found.length === 0) {
    // Limits on buffers, workgroup size and workgroup memory are checked only here.
    for (const [, entryPoint] of code.matchAll(/^@compute.*\nfn ([^(]+)\(/gm)) {
      device.createComputePipeline({ layout: "auto", compute: { module, entryPoint } });
    }
  }
  const error = await device.popErrorScope();
  return error && found.length === 0 ? [{ line: 0, message: error.message }] : found;
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(`\n=${JSON.stringify(await problems(JSON.parse(line)))}`);
}
process.exit(0);
