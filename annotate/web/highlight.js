// Syntax colours for C, C++, Rust and Go, a line at a time.

const TOKEN = new RegExp([
  /(?<comment>\/\/.*|\/\*.*?(?:\*\/|$))/,
  /(?<string>"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.[^']{0,8})')/,
  /(?<directive>^\s*#\s*\w+)/,
  /(?<number>\d[\w.]*)/,
  /\w+/,
].map((part) => part.source).join("|"), "gs");

const words = (list) => new Set(list.split(/\s+/));
const C_KEYWORDS = words(`asm auto bool break case catch char class const constexpr continue default
  delete do double else enum extern false float for goto if inline int long namespace new NULL nullptr
  operator private protected public register restrict return short signed sizeof static struct switch
  template this throw true try typedef typename typeof union unsigned using virtual void volatile
  while`);
const KEYWORDS = {
  go: words(`break case chan const continue default defer else fallthrough false for func go goto if import
    interface map nil package range return select struct switch true type var`),
  rs: words(`as async await break const continue crate dyn else enum extern false fn for if impl in let loop match
    mod move mut pub ref return self Self static struct super trait true type unsafe use where while`),
};

// Gives a function from each line in turn to its nodes. It remembers an open comment.
function highlighter(path) {
  const keywords = KEYWORDS[path.match(/\.(go|rs)$/)?.[1]] ?? C_KEYWORDS;
  let inComment = false;
  return (line) => {
    // Reopening the comment lets one pattern serve both cases.
    const skip = inComment ? 2 : 0;
    const text = (inComment ? "/*" : "") + line;
    const nodes = [];
    let done = skip;
    for (const { 0: token, index, groups } of text.matchAll(TOKEN)) {
      const kind = groups.comment ? "comment" : groups.string ? "string" : groups.number ? "number"
        : groups.directive || keywords.has(token) ? "keyword" : null;
      if (!kind) continue;
      inComment = token.startsWith("/*") && !token.slice(2).endsWith("*/");
      nodes.push(text.slice(done, index), el("span", kind, token.slice(index ? 0 : skip)));
      done = index + token.length;
    }
    return [...nodes, text.slice(done)];
  };
}
