// What a Python context adds for a `notebook` job. A cell writes its values, figures and errors to stdout, as records.
// They are in the form that E2B's SDK reads, so that no gateway has to parse what the code has made.
import { formatBytes, NOTEBOOK_BOUNDS, NOTEBOOK_MARK } from '@execfleet/protocol';
import { CHART_DATA } from './python-chart-data.ts';

export const NOTEBOOK = String.raw`
import ast, binascii, builtins, io, json, math, os, re, shlex, subprocess, sys, traceback

MARK = ${JSON.stringify(NOTEBOOK_MARK)}
METHODS = {
    'text/html': 'html', 'text/markdown': 'markdown', 'text/latex': 'latex', 'image/svg+xml': 'svg', 'image/png': 'png',
    'image/jpeg': 'jpeg', 'application/pdf': 'pdf', 'application/json': 'json', 'application/javascript': 'javascript',
}
NAMES = dict(METHODS, **{'text/plain': 'text', 'execfleet/table': 'data', 'execfleet/chart': 'chart'})
MOST_CELLS_OF_A_TABLE = 100000
PIECE_LENGTH = ${NOTEBOOK_BOUNDS.pieceBytes}
LONGEST_RECORD = ${NOTEBOOK_BOUNDS.recordBytes}
# An error's record must fit, even with two texts in which each character takes 12 bytes.
LONGEST_ERROR_TEXT = LONGEST_RECORD // 32

class Cell:
    count = 0

    def __init__(self, variables, env):
        Cell.count += 1
        self.before = {name: os.environ.get(name) for name in env}
        builtins.display, builtins.__run_magic__ = display, run_magic
        sys.__stdout__.reconfigure(line_buffering=True)
        record(type='number_of_executions', execution_count=Cell.count)

    def translate(self, source):
        """Valid Python is left as it is, so that a line of a string which starts with ! stays one."""
        if 'IPython' in source:
            attempt(lambda: setattr(__import__('IPython.display').display, 'display', display))
        if 'PIL' in source:
            attempt(lambda: setattr(__import__('PIL.Image').Image.Image, 'show', lambda image, *_, **__: display(image)))
        if source.lstrip().startswith('%%'):
            return '__run_magic__(%r)' % source.split()[0]
        lines = source.split('\n')
        while True:
            try:
                compile('\n'.join(lines), '', 'exec', ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            except SyntaxError as error:
                at = min(error.lineno or 1, len(lines)) - 1
                magic = re.match(r'(\s*)(\w+\s*=\s*)?([!%].+)', lines[at])
                if magic:
                    lines[at] = '%s%s__run_magic__(%r, %r)' % (*magic.groups(''), bool(magic.group(2)))
                    continue
            return '\n'.join(lines)

    def give(self, value, source):
        if value is not None and not source.rstrip().endswith(';'):
            builtins._ = value
            record(type='result', is_main_result=True, **formats_of(value))

    def show(self, value):
        display(value)

    def fail(self, error):
        lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
        value, trace = (text[:LONGEST_ERROR_TEXT] for text in (attempt(lambda: str(error)) or '', ''.join(lines)))
        record(type='error', name=type(error).__name__, value=value, traceback=trace)
        return 1

    def end(self):
        for name, value in self.before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

def record(**fields):
    """A pipe takes a short write whole, so what other threads and processes write can come only between the pieces."""
    attempt(sys.__stdout__.flush)
    line, name = json.dumps(fields), os.urandom(6).hex()
    if len(line) > LONGEST_RECORD:
        raise ValueError('a result may take ${formatBytes(NOTEBOOK_BOUNDS.recordBytes)} as JSON, and this one takes %d bytes; write it to a file' % len(line))
    def send(number, sign, piece=''):
        os.write(1, ('%s%s:%d%s%s\n' % (MARK, name, number, sign, piece)).encode())
    try:
        for number, at in enumerate(range(0, len(line), PIECE_LENGTH)):
            send(number, '+' if at + PIECE_LENGTH < len(line) else '.', line[at:at + PIECE_LENGTH])
    except BaseException:
        # Or the reader would hold the pieces until the cell ends.
        attempt(lambda: send(0, '-'))
        raise

def display(*values, **_):
    for value in values:
        record(type='result', is_main_result=False, **formats_of(value))

def run_magic(line, gives_lines=False):
    line = expand(line, sys._getframe(1))
    name, _, rest = line[1:].partition(' ')
    if line[0] == '!' and gives_lines:
        return subprocess.getoutput(line[1:]).splitlines()
    if line[0] == '!' or name == 'pip':
        sys.__stdout__.flush()
        subprocess.run(line[1:] if line[0] == '!' else '%s -m pip %s' % (shlex.quote(sys.executable), rest), shell=True)
    elif name == 'cd':
        os.chdir(os.path.expanduser(rest.strip() or '~'))
    elif name != 'matplotlib':
        raise SyntaxError('of the magics, only !command, %pip, %cd and %matplotlib work here, and not %' + name)

def expand(line, frame):
    """As in IPython, {expression} and $name stand for Python's values. What Python does not know is left to the shell."""
    variables = {**frame.f_globals, **frame.f_locals}
    def value_of(match):
        escaped, name, expression = match.groups()
        if name is not None:
            return str(variables.get(name, match.group()))
        if expression is None:
            return escaped or '$'
        value = attempt(lambda: str(eval(expression, variables)))
        return match.group() if value is None else value
    return re.sub(r"[$][$]|[{]([{][^{}]*[}])[}]|[$](\w+)(?=[^']*(?:'[^']*'[^']*)*$)|[{]([^{}]*\b[A-Za-z_][^{}]*)[}]", value_of, line)

def attempt(work):
    try:
        return work()
    except Exception:
        return None

def is_a(value, module, name):
    return isinstance(value, getattr(sys.modules.get(module), name, ()))

def formats_of(value):
    """An object whose method fails just lacks that format. A string's text has no quotes."""
    data = {'text/plain': repr(value)[1:-1] if type(value) is str else repr(value)}
    if not isinstance(value, type):
        for media_type, name in METHODS.items():
            data[media_type] = attempt(lambda: first(getattr(value, '_repr_%s_' % name)()))
        attempt(lambda: data.update(first(value._repr_mimebundle_())))
    if is_a(value, 'matplotlib.figure', 'Figure'):
        # Before anything can fail, or every later cell would try this figure again.
        attempt(lambda: sys.modules['matplotlib.pyplot'].close(value))
        image = io.BytesIO()
        value.savefig(image, format='png', bbox_inches='tight')
        data.update({'image/png': image.getvalue(), 'execfleet/chart': attempt(lambda: chart_of(value))})
    elif is_a(value, 'pandas', 'DataFrame') and value.size <= MOST_CELLS_OF_A_TABLE:
        data['execfleet/table'] = attempt(lambda: value.to_dict(orient='list'))
    elif isinstance(value, (dict, list)):
        data['application/json'] = value
    kept = {str(media_type): attempt(lambda: as_json(each)) for media_type, each in data.items()}
    formats = {}
    for media_type, each in kept.items():
        if each is not None:
            (formats if media_type in NAMES else formats.setdefault('extra', {}))[NAMES.get(media_type, media_type)] = each
    return formats

def first(answer):
    """A method may give its metadata too."""
    return answer[0] if isinstance(answer, tuple) else answer

def as_json(value):
    """Raises for what has no form in JSON."""
    if isinstance(value, bytes):
        return binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(each) for each in value]
    return value.isoformat() if hasattr(value, 'isoformat') else as_json(value.tolist())
${CHART_DATA}`;
