// Prints the names in an SDK's types that attach/sdk/members.ts does not have.
// Usage: node unclassed.cjs TYPESCRIPT_PACKAGE FOLDER_OF_THE_TYPES

const fs = require("node:fs");
const path = require("node:path");

const ts = require(process.argv[2]);
const folder = process.argv[3];

const source = fs.readFileSync(path.join(__dirname, "../../../attach/sdk/members.ts"), "utf8");
const tables = {};
new Function("exports", ts.transpile(source, { module: "commonjs", target: "esnext" }))(tables);
const classed = { ...tables.MEMBERS, ...tables.OPTIONS, ...tables.FIELDS };

const declarations = new Map();
for (const name of ["agent", "options", "run", "stubs"]) {
  const text = fs.readFileSync(path.join(folder, `${name}.d.ts`), "utf8");
  const { statements } = ts.createSourceFile(`${name}.d.ts`, text, ts.ScriptTarget.Latest, true);
  for (const each of statements) if (each.name) declarations.set(each.name.text, each);
}

/** Of an interface or a class, or of each shape in a union. */
function membersOf(node) {
  if (ts.isTypeAliasDeclaration(node)) return membersOf(node.type);
  if (node.types) return node.types.flatMap(membersOf);
  if (node.heritageClauses || !node.members) throw new Error(`Cannot read: ${node.getText()}`);
  const named = node.members.filter((member) => member.name);
  return named.map((member) => member.name.getText().replace(/\[Symbol\.(\w+)\]/, "$1"));
}

for (const needed of [...Object.keys(tables.MEMBERS), "AgentOptions", "SendOptions"]) {
  if (!declarations.has(needed)) throw new Error(`The SDK's types have no ${needed}.`);
}
const missing = Object.entries(classed).flatMap(([type, classes]) => {
  const names = declarations.has(type) ? membersOf(declarations.get(type)) : [];
  const known = Object.values(classes).flat();
  return names.filter((name) => !known.includes(name)).map((name) => `${type}.${name}`);
});
console.log(JSON.stringify(missing));
