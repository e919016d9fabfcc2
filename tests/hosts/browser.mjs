// Opens a page in headless Chromium, on its software adapter: node browser.mjs CHROMIUM URL [FRAMES SCREENSHOT]
// It prints what the page's promise `outcome` gives. With FRAMES, the page is the web sample: it plays with it for
// that many frames, and saves a picture.

import { chromium } from "playwright-core";

const [executablePath, url, frames, screenshot] = process.argv.slice(2);
const args = ["--enable-unsafe-webgpu", "--enable-features=Vulkan", "--use-vulkan=swiftshader"];
args.push("--use-webgpu-adapter=swiftshader", "--use-angle=swiftshader");
const browser = await chromium.launch({ executablePath, args });
try {
  const page = await browser.newPage({ viewport: { width: 816, height: 540 } });
  page.setDefaultTimeout(280_000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  await page.goto(url);
  if (frames) {
    const until = (count) =>
      page.waitForFunction(
        (count) => document.querySelector("canvas").dataset.frames >= count || !document.querySelector("#problem").hidden,
        count,
      );
    await until(Math.ceil(frames * 0.9));
    await page.locator("canvas").click({ position: { x: 640, y: 110 } });
    await until(Number(frames) + 2);
    await page.screenshot({ path: screenshot });
    problems.push(...(await page.locator("#problem:not([hidden])").allTextContents()));
  }
  console.log(JSON.stringify({ problems, outcome: await page.evaluate(() => globalThis.outcome) }));
} finally {
  await browser.close();
}
