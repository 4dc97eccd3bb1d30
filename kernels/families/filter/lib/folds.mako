## What is made of a window's cells, for scalars and vectors alike. `kind` is their C type.
<%! from clconv.families.filter.networks import exchanges %>

<%def name="nothing(p)">${"0" if p.fold == "sum" else "GREATEST"}</%def>

## A statement that takes `cell` into `total`. Among floats, a NaN wins.
<%def name="take(p, kind, total, cell, weight)">\
% if p.fold == "sum":
${total} += ${weight} * ${cell};\
% elif p.fold == "least":
${total} = MIN(${total}, ${cell});\
% else:
{ const ${kind} v = ${cell} + ${weight}; ${total} = v < ${total}${" || v != v" * (not p.is_keyed)} ? v : ${total}; }\
% endif
</%def>

## Leaves in chosen0 and on the keys of rank `rank` among `taps`, for `width` results at once.
## `cell(tap, i)` is the C expression of a key, and `any(mask)` whether any lane is set.
<%def name="select(p, kind, width, cell, any)">\
% if p.network:
${by_network(kind, *p.network, cell)}\
% else:
${by_halving(kind, range(width), cell, any)}\
% endif
</%def>

<%def name="by_network(kind, taps, rank, cell)">\
<% loaded = set() %>\
    ${kind} least;
% for low, high, keeps_low, keeps_high in exchanges(taps, rank):
% for wire in sorted({low, high} - loaded):
    ${kind} w${wire} = ${cell(wire, 0)};
% endfor
<% loaded |= {low, high} %>\
% if keeps_low and keeps_high:
    least = MIN(w${low}, w${high}), w${high} = MAX(w${low}, w${high}), w${low} = least;
% elif keeps_low:
    w${low} = MIN(w${low}, w${high});
% else:
    w${high} = MAX(w${low}, w${high});
% endif
% endfor
    const ${kind} chosen0 = w${rank};
</%def>

## Halves the range of keys until some bound has just the right count of cells above it, or until
## one key is left. Either way, the result is the greatest cell that does not pass the bound.
## Counts run down from zero: Oclgrind makes 255 of a vector's truths when they are to be added as ones.
<%def name="by_halving(kind, results, cell, any)">\
    const value wanted = rank + 1 - taps;
% for i in results:
    ${kind} low${i} = GREATEST, high${i} = (value)~GREATEST;
% endfor
    ROLLED for (index_t tap = 0; tap < taps; tap++) {
% for i in results:
      const ${kind} v${i} = ${cell("tap", i)};
      low${i} = MIN(low${i}, v${i}), high${i} = MAX(high${i}, v${i});
% endfor
    }
% for i in results:
    ${kind} chosen${i} = low${i};
% endfor
    while (${any(" | ".join(f"(low{i} != high{i})" for i in results))}) {
% for i in results:
      const ${kind} bound${i} = (low${i} & high${i}) + ((low${i} ^ high${i}) >> 1);
      ${kind} above${i} = 0;
% endfor
      ROLLED for (index_t tap = 0; tap < taps; tap++) {
% for i in results:
        above${i} += ${cell("tap", i)} > bound${i} ? (${kind})-1 : (${kind})0;
% endfor
      }
% for i in results:
      high${i} = above${i} < wanted ? high${i} : bound${i};
      low${i} = above${i} > wanted ? low${i} : MIN(bound${i} + (value)1, high${i});
% endfor
    }
    ROLLED for (index_t tap = 0; tap < taps; tap++) {
% for i in results:
      const ${kind} v${i} = ${cell("tap", i)};
      chosen${i} = v${i} > high${i} ? chosen${i} : MAX(chosen${i}, v${i});
% endfor
    }
</%def>
