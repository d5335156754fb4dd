// Syntax colours for C and C++, a line at a time.

const TOKEN = new RegExp([
  /(?<comment>\/\/.*|\/\*.*?(?:\*\/|$))/,
  /(?<string>"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.[^']{0,8})')/,
  /(?<directive>^\s*#\s*\w+)/,
  /(?<number>\d[\w.]*)/,
  /\w+/,
].map((part) => part.source).join("|"), "gs");

const KEYWORDS = new Set(`asm auto bool break case catch char class const constexpr continue default
  delete do double else enum extern false float for goto if inline int long namespace new NULL nullptr
  operator private protected public register restrict return short signed sizeof static struct switch
  template this throw true try typedef typename typeof union unsigned using virtual void volatile
  while`.split(/\s+/));

// Gives a function from each line in turn to its nodes. It remembers an open comment.
function highlighter() {
  let inComment = false;
  return (line) => {
    // Reopening the comment lets one pattern serve both cases.
    const skip = inComment ? 2 : 0;
    const text = (inComment ? "/*" : "") + line;
    const nodes = [];
    let done = skip;
    for (const { 0: token, index, groups } of text.matchAll(TOKEN)) {
      const kind = groups.comment ? "comment" : groups.string ? "string" : groups.number ? "number"
        : groups.directive || KEYWORDS.has(token) ? "keyword" : null;
      if (!kind) continue;
      inComment = token.startsWith("/*") && !token.slice(2).endsWith("*/");
      nodes.push(text.slice(done, index), el("span", kind, token.slice(index ? 0 : skip)));
      done = index + token.length;
    }
    return [...nodes, text.slice(done)];
  };
}
