## What happens to a finished sum, scalar or vector, in either schedule.
<%namespace name="storage" file="/lib/storage.mako"/>

## A NaN passes through.
<%def name="relu(value, kind='real')">(${value} < (${kind})(0) ? (${kind})(0) : ${value})</%def>

## pointer[index] = alpha * sum + beta * pointer[index], which is read only if beta is not zero.
<%def name="blend(dtype, pointer, index, total, alpha, beta)">\
${storage.store(dtype, pointer, index, f"{alpha} * {total} + ({beta} != 0 ? {beta} * {capture(storage.load, dtype, pointer, index)} : 0)")}\
</%def>
