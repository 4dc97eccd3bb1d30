## A Loader of schedules/tiled/loaders.py: how operand `x` gets from global to local memory.
## `fetch` starts the loads of a step, into registers, and `stash` waits for them a step later.
<%namespace name="cursor" file="/tiled/lib/cursor.mako"/>
<%!
# For the registers that one load fills: their C type, their PTX type, and their letter in `asm`.
REGISTERS = {2: ("ushort", "b16", "h"), 4: ("uint", "b32", "r"), 8: ("ulong", "b64", "l")}
%>

<%def name="declare(x, loader)">\
<%
  lanes = loader.lanes if loader.lanes > 1 else ""
  scalar, codec = loader.dtype.lane, loader.dtype.codec
  gathered = ", ".join(f"(stored)[{lane}]" for lane in range(loader.lanes))
%>\
typedef ${scalar}${lanes} ${x}_vector;
% if codec:
/* Halves stay as they are until they are stashed: converting would wait for the load. */
typedef ushort${"" if loader.gathers else lanes} ${x}_stored;
#define ${x.upper()}_VALUE(stored) vload_${codec}${lanes}(0, (const ${loader.dtype.stored} *)(stored))
% elif loader.gathers:
typedef ${scalar} ${x}_stored;
#define ${x.upper()}_VALUE(stored) (${x}_vector)(${gathered})
% else:
typedef ${x}_vector ${x}_stored;
#define ${x.upper()}_VALUE(stored) (stored)[0]
% endif
${declare_load(x, loader)}\
</%def>

## <x>_load(at): a load that starts where it is written.
<%def name="declare_load(x, loader)">\
<%
  size, count = loader.load_registers
  word, ptx_type, letter = REGISTERS[size]
  names = [f"word{i}" for i in range(count)]
  targets = ", ".join(f"%{i}" for i in range(count))
  instruction = f"ld.global.v{count}.{ptx_type} {{{targets}}}" if count > 1 else f"ld.global.{ptx_type} %0"
  outputs = ", ".join(f'"={letter}"({name})' for name in names)
%>\
INLINE ${x}_stored ${x}_load(GLOBAL_MEM const ${x}_stored *at)
{
#ifdef ON_NVIDIA
  /* The front end marks a load in C as read-only, and the assembler then moves it past the barrier
   * and the multiply-adds that were to hide its latency. */
  ${word} ${", ".join(names)};
  __asm__ volatile("${instruction}, [%${count}];" : ${outputs} : "l"((ga_size)at) : "memory");
  const union { ${word} words[${count}]; ${x}_stored all; } loaded = {{${", ".join(names)}}};
  return loaded.all;
#else
  return *at;
#endif
}
</%def>

## `places` holds the place of each row of the tile.
<%def name="start(x, loader, places)">\
% if loader.along_rows:
  const int ${x}_row = item % ${loader.row_items} * ${loader.row_lanes};
  const int ${x}_term = item / ${loader.row_items} * ${loader.term_lanes};
% else:
  const int ${x}_row = item / ${loader.term_items} * ${loader.row_lanes};
  const int ${x}_term = item % ${loader.term_items} * ${loader.term_lanes};
% endif
  Place ${x}_rows[${loader.vectors}];
  ${x}_stored ${x}_next[${loader.vectors}][${loader.loads}];
  const ga_ssize ${x}_lane_pitch = ${x}_map.${"columns" if loader.along_rows else "rows"}.digits[0].pitch;
  UNROLL for (int i = 0; i < ${loader.vectors}; i++) ${x}_rows[i] = ${places}[${x}_row + i * ${loader.row_step}];
${cursor.start(x, loader.digits)}\
</%def>

## Terms past the end are zero in both operands, so they carry no NaN.
<%def name="fetch(x, loader)">\
    UNROLL for (int i = 0; i < ${loader.vectors}; i++) {
      Place place = moved(${x}_rows[i], ${x}_cursor);
      bool wanted = ${x}_term < left;
% if x == "a" and loader.repeats:
      if (wanted && GUARDS(bounds, place.code) != bounds.guards) {
        wanted = bounds.mode != PAD_ZEROS;
        if (wanted) place.offset = repeated(bounds, place);
      }
% elif x == "a" and loader.checks:
      wanted &= GUARDS(bounds, place.code) == bounds.guards;
% endif
      GLOBAL_MEM const ${x}_stored *at = (GLOBAL_MEM const ${x}_stored *)(${x} + place.offset);
      UNROLL for (int l = 0; l < ${loader.loads}; l++) ${x}_next[i][l] = 0;
      if (wanted)
        UNROLL for (int l = 0; l < ${loader.loads}; l++) ${x}_next[i][l] = ${x}_load(at + l * ${x}_lane_pitch);
    }
</%def>

<%def name="stash(x, loader)">\
    UNROLL for (int i = 0; i < ${loader.vectors}; i++) {
      LOCAL_MEM_ARG real *at = ${x}_stage + ${x}_term * ${loader.pitch} + ${x}_row + i * ${loader.row_step};
      const ${x}_vector value = ${x.upper()}_VALUE(${x}_next[i]);
% if loader.term_lanes == 1 and loader.gathers:
      /* Compilers make this one store; Oclgrind takes a vector built from lanes for unset. */
      typedef struct __attribute__((aligned(sizeof(value)))) { real lane[${loader.lanes}]; } lanes;
% for lane in range(loader.lanes):
      ((LOCAL_MEM_ARG lanes *)at)->lane[${lane}] = value.s${lane};
% endfor
% elif loader.term_lanes == 1:
      *(LOCAL_MEM_ARG ${x}_vector *)at = value;
% else:
% for lane in range(loader.lanes):
      at[${lane * loader.pitch}] = value.s${lane};
% endfor
% endif
    }
</%def>
