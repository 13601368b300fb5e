// The Python that reads the numbers back out of a matplotlib figure, for a client that draws the chart itself.
export const CHART_DATA = String.raw`
def chart_of(figure):
    charts = [chart_in(axes) for axes in figure.axes if axes.get_label() != '<colorbar>']
    if len(charts) == 1:
        return charts[0]
    return {'type': 'superchart', 'title': figure._suptitle and figure._suptitle.get_text(), 'elements': charts}

def chart_in(axes):
    from matplotlib import collections, container, patches
    chart = {'type': 'unknown', 'title': axes.get_title() or None, 'elements': []}
    slices = [each for each in axes.patches if isinstance(each, patches.Wedge)]
    bars = [each for each in axes.containers if isinstance(each, container.BarContainer)]
    dots = [each for each in axes.collections if isinstance(each, collections.PathCollection)]
    # The rest span the axes, as axhline does.
    lines = [each for each in axes.lines if each.get_transform() is axes.transData]
    if slices:
        elements = [{'label': each.get_label(), 'angle': each.theta2 - each.theta1, 'radius': each.r} for each in slices]
        return dict(chart, type='pie', elements=elements)

    for name, axis in ('x', axes.xaxis), ('y', axes.yaxis):
        label = axis.get_label_text()
        unit = re.search(r'[(\[]([^()[\]]+)[)\]]\s*$', label)
        chart.update({name + '_label': label or None, name + '_unit': unit and unit.group(1)})
    if bars and not dots and not lines:
        return dict(chart, type='bar', elements=[bar for at, group in enumerate(bars) for bar in bars_of(axes, group, at)])
    if bars or bool(dots) == bool(lines) or is_box_plot(lines):
        return chart

    for name, axis in ('x', axes.xaxis), ('y', axes.yaxis):
        chart.update({
            name + '_scale': scale_of(axis),
            name + '_ticks': [position_on(axis, each) for each in axis.get_ticklocs()],
            name + '_tick_labels': [each.get_text() for each in axis.get_ticklabels()],
        })
    for at, series in enumerate(dots or lines):
        points = series.get_offsets() if dots else series.get_xydata()
        chart['elements'].append({
            'label': label_of(series, '%s %d' % ('Group' if dots else 'Line', at)),
            'points': [[position_on(axes.xaxis, x), position_on(axes.yaxis, y)] for x, y in points],
        })
    return dict(chart, type='scatter' if dots else 'line')

def is_box_plot(lines):
    """Its whiskers, caps and medians are lines of two points that have no entry in the legend."""
    return sum(each.get_label() == '_nolegend_' and len(each.get_xydata()) == 2 for each in lines) >= 4

def label_of(artist, otherwise):
    label = artist.get_label()
    return label if label and not label.startswith('_') else otherwise

def scale_of(axis):
    converter = type(axis.get_converter() if hasattr(axis, 'get_converter') else axis.converter).__name__
    return 'categorical' if 'Category' in converter else 'datetime' if 'Date' in converter else axis.get_scale()

def position_on(axis, number):
    scale = scale_of(axis)
    if scale == 'categorical':
        return axis.get_major_formatter()(number)
    return sys.modules['matplotlib.dates'].num2date(number) if scale == 'datetime' else number

def bars_of(axes, group, at):
    is_lying = getattr(group, 'orientation', None) == 'horizontal'
    axis = axes.yaxis if is_lying else axes.xaxis
    ticks = list(zip(axis.get_ticklocs(), axis.get_ticklabels()))
    for bar in group:
        start, width, value = (bar.get_y(), bar.get_height(), bar.get_width()) if is_lying else (bar.get_x(), bar.get_width(), bar.get_height())
        middle = start + width / 2
        has_names = type(axis.get_major_locator()).__name__ in ('FixedLocator', 'StrCategoryLocator') and ticks
        label = min(ticks, key=lambda tick: abs(tick[0] - middle))[1].get_text() if has_names else '%g' % middle
        yield {'label': label, 'value': value, 'group': label_of(group, 'Group %d' % at)}
`;
