/* asv draws histories, and a first run has none. This makes one commit worth looking at. */
'use strict';

// A line through a single point is invisible, so the thumbnails mark their points.
function markPoints(series, options) {
    options.series.points = {show: true};
    options.yaxis.max = 1.25 * Math.max(...series[0].data.map(point => point[1]));
    return series;
}

// asv's plugin for bars side by side does arithmetic on the labels, and draws nothing.
function placeBars(series, options) {
    const labels = series[0].data.map(point => point[0]);
    const barWidth = 0.8 / series.length;
    const ticks = labels.map((label, x) => [x, label.replace(/[_.]/g, '$&<wbr>')]);
    Object.assign(options.xaxis, {mode: null, ticks, min: -0.5, max: labels.length - 0.5});
    if (!options.yaxis.transform) { // on a linear scale, bars start from zero
        Object.assign(options.yaxis, {min: 0, max: null});
    }
    return series.map((one, at) => ({
        label: one.label.replace('commit-last; ', ''),
        bars: {barWidth, fill: 0.9, lineWidth: 0},
        data: one.data.map((point, x) => [x - 0.4 + (at + 0.5) * barWidth, point[1]]),
    }));
}

const flot = $.plot;
$.plot = Object.assign((place, series, options) => {
    if (place.hasClass('benchmark-plot')) {
        series = markPoints(series, options);
    } else if (options.xaxis.mode === 'categories' && series.length) {
        series = placeBars(series, options);
    }
    return flot(place, series, options);
}, flot);

// A graph opens with its rows along the x-axis and a bar for each contender.
$(document).on('click', 'a[href^="#"]', event => {
    const name = event.currentTarget.hash.slice(1);
    const benchmark = $.asv.main_json.benchmarks[name];
    if (benchmark) {
        const [rows, contenders] = benchmark.param_names;
        const params = {'x-axis': [rows], [`p-${contenders}`]: benchmark.params[1]};
        if (benchmark.unit === 'seconds') {
            params['y-axis-scale'] = ['log']; // rows differ by factors of a thousand
        }
        event.preventDefault();
        window.location.hash = $.asv.format_hash_string({location: [name], params});
    }
});
