// Runs xterm.js for the tests. Each line of input is a request, {name, cols, rows, data}:
// with a size it makes a new terminal, with data (base64) it writes, and with neither it
// prints the terminal's state in the form of describe in state_test.go.
const { Terminal } = require('@xterm/headless');
const { Unicode11Addon } = require('@xterm/addon-unicode11');

const terminals = new Map();

function create(cols, rows) {
  const term = new Terminal({ cols, rows, scrollback: 5000, allowProposedApi: true, logLevel: 'off',
    windowOptions: { pushTitle: true, popTitle: true } });
  term.loadAddon(new Unicode11Addon());
  term.unicode.activeVersion = '11';
  // xterm.js forgets a link once its first row is erased, even if the pen still has it.
  const links = term._core._oscLinkService, register = links.registerLink.bind(links);
  term.uris = [''];
  links.registerLink = link => {
    const id = register(link);
    term.uris[id] = link.uri;
    return id;
  };
  term.replies = '';
  term.onData(data => term.replies += data);
  return term;
}

function color(bits) {
  const kind = bits >> 24 & 3;
  return (kind === 0 ? 0 : kind << 24 | bits & (kind === 3 ? 0xffffff : 0xff)).toString(16);
}

function style(term, a) {
  const flags = [a.isBold(), a.isDim(), a.isItalic(), a.isBlink(), a.isInverse(), a.isInvisible(), a.isStrikethrough(), a.isOverline()];
  const extra = a.hasExtendedAttrs() ? a.extended : { _ext: 0, urlId: 0 };
  // The public getters report every link as underlined.
  const underline = a.fg & 0x10000000 ? extra._ext >> 26 & 7 || 1 : 0;
  const attrs = flags.reduce((bits, on, i) => on ? bits | 1 << i : bits, underline << 8);
  const underlineColor = underline && (extra._ext & 0x3ffffff) !== 0x3ffffff ? extra._ext : 0; // SGR 59 sets every bit
  return `${color(a.fg)} ${color(a.bg)} ${color(underlineColor)} ${attrs.toString(16)} ${term.uris[extra.urlId]}`;
}

function describeRow(term, line, cell) {
  let text = line.isWrapped ? '+' : '|', last = '0 0 0 0 ';
  for (let x = 0; x < term.cols; x++) {
    line.getCell(x, cell);
    if (cell.getWidth() === 0 && cell.getChars() === '') {
      text += '<';
      continue;
    }
    const plain = !cell.fg && !cell.bg;
    const now = plain ? '0 0 0 0 ' : cell.getChars() ? style(term, cell) : `0 ${color(cell.bg)} 0 0 `;
    if (now !== last) text += `{${last = now}}`;
    text += cell.getChars() || ' ';
  }
  return text;
}

function describe(term) {
  const { active, normal } = term.buffer, m = term.modes, core = term._core, cell = normal.getNullCell();
  const rows = (buffer, from, n) => Array.from({ length: n }, (_, y) => describeRow(term, buffer.getLine(from + y), cell));
  const dec = core.coreService.decPrivateModes;
  const shape = { block: 2, underline: 4, bar: 6 }[dec.cursorStyle] - dec.cursorBlink || 0;
  const screen = [
    `cursor ${active.cursorX} ${active.cursorY} shape ${shape} origin ${m.originMode}`,
    `pen ${style(term, core._inputHandler._curAttrData)}`,
    `margins ${core.buffer.scrollTop} ${core.buffer.scrollBottom}`,
    `tabs [${Object.keys(core.buffer.tabs).filter(x => x > 0 && x < term.cols).join(' ')}]`,
    `modes [${[m.applicationCursorKeysMode, m.applicationKeypadMode, m.bracketedPasteMode, m.insertMode, m.reverseWraparoundMode,
      m.sendFocusMode, m.wraparoundMode, !core.coreService.isCursorHidden, term.options.convertEol].join(' ')}]`,
    `mouse ${{ none: 0, x10: 9, vt200: 1000, drag: 1002, any: 1003 }[m.mouseTrackingMode]}` +
      ` ${{ DEFAULT: 0, SGR: 1006, SGR_PIXELS: 1016 }[core.coreMouseService.activeEncoding]}`,
    `title ${core._inputHandler._windowTitle}`,
    ...rows(normal, normal.baseY, term.rows),
    ...(active.type === 'alternate' ? ['alternate', ...rows(active, 0, term.rows)] : []),
  ];
  const scrollbackText = Array.from({ length: normal.baseY }, (_, y) => normal.getLine(y).translateToString().replace(/ +$/, ''));
  return { screen, scrollback: rows(normal, 0, normal.baseY), scrollbackText, replies: term.replies };
}

require('readline').createInterface({ input: process.stdin }).on('line', line => {
  const { name, cols, rows, data } = JSON.parse(line);
  if (cols) {
    terminals.get(name)?.dispose();
    terminals.set(name, create(cols, rows));
  } else if (data) {
    terminals.get(name)._core.writeSync(Buffer.from(data, 'base64'));
  } else {
    console.log(JSON.stringify(describe(terminals.get(name))));
  }
});
