// Reads a trace with the importer of Chrome's performance panel, and prints each thread's tree.
//
// usage: node import_trace.mjs PACKAGE_DIRECTORY TRACE

const [engine, file] = process.argv.slice(2);
const { analyzeTrace } = await import(`${engine}/analyze-trace.mjs`);
const { parsedTrace } = await analyzeTrace(file);

const describe = ({ entry, children }) => ({
  name: entry.name,
  microseconds: entry.dur,
  arguments: entry.args,
  children: children.map(describe),
});

const threads = {};
for (const process of parsedTrace.data.Renderer.processes.values()) {
  for (const thread of process.threads.values()) {
    threads[thread.name] = [...(thread.tree?.roots ?? [])].map(describe);
  }
}
console.log(JSON.stringify(threads));
