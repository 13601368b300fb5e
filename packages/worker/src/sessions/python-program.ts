// The Python behind a `context`. `lend` is one job: it passes its streams to the interpreter that `serve` runs.
export const PROGRAM = String.raw`
import sys
# A file of the user's must not take the place of a module that this program needs.
search_path, sys.path = sys.path, [each for each in sys.path if each]
import array, binascii, json, os, signal, socket, time

def lend(encoded):
    data = binascii.a2b_base64(encoded)
    address = '\0python-context-' + json.loads(data)['context']
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address)
    except OSError:
        pass
    else:
        listener.listen(128)
        if os.fork() == 0:
            serve(listener)
    listener.close()

    if 'source' not in json.loads(data):
        return

    def interrupt(*_):
        # The interpreter itself is not stopped. As it went on, any of its threads could take the signal.
        started = stop_all(interpreter, began)
        send(signal.SIGINT, [interpreter])
        send(signal.SIGKILL, started)
        # Python drops an interruption that comes in a destructor, or just before a call that blocks.
        handler, seconds = next(retries, (lost, 1))
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, seconds)

    retries = iter([(interrupt, 0.25)])

    def lost(*_):
        os.write(2, b'[the interpreter has ended, and its variables are lost]\n')
        os.kill(os.getpid(), signal.SIGKILL)

    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
            streams = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array('i', [0, 1, 2]))]
            connection.sendmsg([b'.'], streams)
            replies = connection.makefile()
            replies.readline()  # It is this job's turn.
            # The code starts before its answer is read here, and a stop in between must not end this process.
            stops = signal.SIGINT, signal.SIGTERM
            signal.pthread_sigmask(signal.SIG_BLOCK, stops)
            connection.sendall(data + b'\n')
            interpreter, began = map(int, replies.readline().split())
            for number in stops:
                signal.signal(number, interrupt)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)
            os._exit(int(replies.readline()))
        except (OSError, ValueError):
            lost()

def send(number, processes):
    for process in processes:
        try:
            os.kill(process, number)
        except OSError:
            pass

def stop_all(interpreter, began):
    """A list of running processes is out of date as soon as one of them forks."""
    stopped, were_still, deadline = [], True, time.monotonic() + 0.2
    while True:
        found, moving = started_by(interpreter, began)
        new = [each for each in found if each not in stopped]
        stopped += new
        # A fork that was under way has its child listed only by a scan that begins after the parent is seen to be still.
        if (were_still and not new) or time.monotonic() > deadline:
            return stopped
        were_still = moving.isdisjoint(found)
        send(signal.SIGSTOP, found)
        time.sleep(0.001)

def started_by(interpreter, began):
    children, moving = {}, set()
    for name in filter(str.isdigit, os.listdir('/proc')):
        try:
            with open('/proc/%s/stat' % name, 'rb') as file:
                fields = file.read().rpartition(b')')[2].split()
        except OSError:
            continue
        if fields[0] not in b'TtZX':
            moving.add(int(name))
        if int(fields[19]) >= began:
            children.setdefault(int(fields[1]), []).append(int(name))
    found = [interpreter]
    for parent in found:
        found += children.pop(parent, [])
    return found[1:], moving

def serve(listener):
    global ast, fcntl, linecache, traceback, types
    import ast, fcntl, linecache, traceback, types
    sys.path = search_path
    os.setsid()
    main = sys.modules['__main__'] = types.ModuleType('__main__')
    sys.meta_path.insert(0, Charts)
    nothing = os.open(os.devnull, os.O_RDWR)
    own, sockets = os.getpid(), [listener]
    os.register_at_fork(after_in_child=lambda: [each.close() for each in sockets])
    for count in range(1, sys.maxsize):
        signal.signal(signal.SIGINT, lambda *_: None)
        for stream in 0, 1, 2:
            os.dup2(nothing, stream)
        sockets[1:] = [listener.accept()[0]]
        with sockets[1] as connection:
            try:
                request = borrow(connection)
            except (OSError, ValueError, IndexError):
                continue
            status = run(connection, request, '<call %d>' % count, vars(main))
            if os.getpid() != own:
                os._exit(status)
            fcntl.fcntl(connection, fcntl.F_SETFL, 0)
            connection.sendall(b'%d\n' % status)

def borrow(connection):
    streams = array.array('i', connection.recvmsg(1, socket.CMSG_LEN(12))[1][0][2])
    for target, stream in enumerate(streams):
        os.dup2(stream, target)
        os.close(stream)
    connection.sendall(b'\n')
    with connection.makefile('rb') as lines:
        request = json.loads(lines.readline())
    # If the job is killed, its connection closes, and Linux kills the code that runs for it.
    fcntl.fcntl(connection, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(connection, 10, signal.SIGKILL)  # F_SETSIG
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    return request

def run(connection, request, name, variables):
    global cell
    source, cwd, env = request['source'], request['cwd'], request['env']
    cell = new_cell(request['notebook'], variables, env) if 'notebook' in request else None
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    sys.argv[1:] = request['args']
    sys.stdin = open(0, closefd=False)
    os.environ.update(env)
    before, status = os.open('.', os.O_PATH), 0
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            # Only now can the job interrupt, so no interruption is missed.
            ticks = time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf('SC_CLK_TCK')
            connection.sendall(b'%d %d\n' % (os.getpid(), ticks))
            os.chdir(cwd or before)
            # Files that other jobs have written since must be found.
            __import__('importlib').invalidate_caches()
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            tree = compile(cell.translate(source) if cell else source, name, 'exec', flags | ast.PyCF_ONLY_AST)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            value = None
            for part, mode in [(tree, 'exec')] + ([(ast.Expression(last.value), 'eval')] if last else []):
                code = compile(part, name, mode, flags)
                value = eval(code, variables)
                if code.co_flags & 0x80:  # CO_COROUTINE
                    value = wait_for(value)
            if cell:
                cell.give(value, source)
            else:
                sys.displayhook(value)
                Charts.show(value)
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
            Charts.save()
    except SystemExit as ending:
        status = ending.code or 0
        if cell:
            status = cell.fail(ending)
        elif not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException as error:
        if cell:
            cell.fail(error)
        else:
            traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        status = 1
    if cell:
        cell.end()
    if cwd:
        os.chdir(before)
    os.close(before)
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except (OSError, ValueError):
            pass
    return status & 255

def new_cell(program, variables, env, module={}):
    if not module:
        exec(compile(program, '<notebook>', 'exec'), module)
    return module['Cell'](variables, env)

def wait_for(coroutine, loops=[]):
    import asyncio
    loops[:] = loops or [asyncio.new_event_loop()]
    task = loops[0].create_task(coroutine)
    try:
        return loops[0].run_until_complete(task)
    finally:
        if task.cancel():
            loops[0].run_until_complete(asyncio.wait([task]))

class Charts:
    """Saves matplotlib's figures at each show() and at the end of each job, and a last value that is a picture."""
    saved = 0

    @staticmethod
    def find_spec(name, *_):
        if name == 'matplotlib.pyplot':
            from matplotlib.backends.backend_agg import FigureCanvasAgg
            backend = sys.modules['saved_charts'] = types.ModuleType('saved_charts')
            backend.FigureCanvas, backend.show = FigureCanvasAgg, Charts.save
            sys.modules['matplotlib'].rcParams['backend'] = 'module://saved_charts'

    @staticmethod
    def save(*_, **__):
        pyplot = sys.modules.get('matplotlib.pyplot')
        for number in pyplot.get_fignums() if pyplot else []:
            Charts.show(pyplot.figure(number))

    @staticmethod
    def show(value):
        if cell:
            cell.show(value)
        elif isinstance(value, getattr(sys.modules.get('matplotlib.figure'), 'Figure', ())):
            if 'matplotlib.pyplot' in sys.modules:
                sys.modules['matplotlib.pyplot'].close(value)
            Charts.keep(lambda path: value.savefig(path, bbox_inches='tight'))
        elif isinstance(value, getattr(sys.modules.get('PIL.Image'), 'Image', ())):
            Charts.keep(value.convert('RGBA').save)

    @staticmethod
    def keep(write):
        Charts.saved += 1
        path = '/tmp/charts/%d-%d.png' % (os.getpid(), Charts.saved)
        os.makedirs('/tmp/charts', exist_ok=True)
        write(path)
        print('[chart saved: %s]' % path)
`;
