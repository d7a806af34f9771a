# Patterns that complaints.yaml and the code use by name, as <name>. Case is ignored.

# Up to three words, within a clause.
gap: '(?: [^\s,;]{0,40}[^\s,;.!?]){0,3}? '
gap_zh: '[^\n,;。；！？]{0,12}?'
not: 'not|\w{2,6}n[''’]t|(?:do|does|did|is|are|wo|ca)nt|cannot|never|no longer|unable to|fail(?:s|ed|ing|ure)? to|refus\w+ to|stop(?:s|ped)'
not_zh: '没有?(?:办法|法)?|未能?|无法|不能|不会|不'
compiler: 'gcc|g\+\+|clang|msvc|visual studio'
package: 'numpy|transformers(?= ?(?:v?\d|[=<>]|version|版本))|pydantic|gradio|peft|setuptools|openai (?:sdk|package)|venv|virtual ?env|虚拟环境|依赖'
conflict: 'conflict|incompatib|not compatible|mismatch|too (?:old|new)|版本(?:过|太)|冲突|不兼容|不匹配|兼容性'
fails: 'fail\w*\b|errors?\b|broken?\b|breaks'
fails_zh: '失败|报错|出错|错误|不通过|不过|不成功|不了|不上'
gpu: '[ide]?gpus?\b|(?:graphics?|video|nvidia|amd|radeon) cards?|cuda\b(?! ?v?\d)|cublas\b|(?-i:[RG]TX) ?\d{3,4}|vram\b'
gpu_zh: 'gpu|显卡|cuda'
other_back_end: 'vulkan|sycl|rocm|hip(?:blas)?\b|metal\b|opencl|clblast|cann\b|musa\b|intel arc\b'
output: 'outputs?\b|outputt|answer|respon[sd]|repl[yi]|generat|text\b|tokens?\b|completion|result|prints?\b|produc|return'
oom: 'oom\b|out[- ]of[- ](?:\w+ )?memory|(?:not enough|insufficient) memory|memory exhaust'
exception: '(?-i:\w(?:Error|Exception)(?:: |\n|$)|Traceback \(most)'

# What stands before a symptom that the reporter does not have.
denied: >-
  (?:\b(?:no|not|nor|neither|without|never|rather than|instead of|rul(?:e|ed|es|ing) out)|n['’]t)(?: (?:very|too|an?|any|the|longer|more|really|even|just|seem|appear|to|be|get|see|seen|have|cause|produce|runn?(?:ing)?|signs? of|\w+ or)){0,3} $|(?:没有|不是|并非|无|不会|未|不|排除了?)(?:出现?|发生|再|是){0,2}$
# A clause that guesses, asks or wishes.
supposed: >-
  \b(?:unless|whether|maybe|perhaps|might|avoid|prevent|want|wish|how (?:to|can|do)|should|if (?:you|it|there)|in case|would be|suspect|i (?:thought|expect|guess|wonder)|(?:can|could|may|would) (?:\w+ )?(?:lead|cause|result)|as (?:expected|intended)|ruled out)\b|^\W*(?:is|are|does|can|could|will|would) (?:it|the|this|there|that)\b|是不是|是否|可能|如果|避免|防止|如何(?!解决|处理)|怎么(?!办|解决|回事)|希望|怀疑|吗
logged: '(?-i:\b(?:INFO|WARN\w*|DEBUG)\b)|\bwarning:|\blevel=|- \[ \]'
code: '\w_\w+:|\w=\S|"\w+": ?"'
# The title of a thread that reports no failure.
request: >-
  ^\W*(?:title:\W*)?(?:feat(?:ure)?|enh(?:ancement)?|proposal|rfc|idea|suggestion|docs?|research|refactor|roadmap)(?: request)? ?[]:)】]|\b(?:feature|model) request|^\W*(?:title:\W*)?(?:please )?(?:add|allow|implement|expose|provide|support(?! for \S+ (?:is )?broken)|improve|option to|ability to)\b|功能(?:请求|建议)|^\W*(?:建议|希望|请求?支持|能否|能不能)
request_form: '### Feature (?:request|description)\b|your feature request related to a problem'

# That an error is behind the reporter, and what before it says that it is not.
moved_on: >-
  \b(?:(?:fixed|solved|resolved|fixes|solves) (?:it|that|this)\b|(?:got|get) (?:past|around|rid of)|worked around|(?:error|that|it|one) (?:is gone|went away|is (?:fixed|solved|resolved))|(?:a different|a new|the next) error|now (?:\w+ ){1,4}instead)|已经?解决|解决了|解决[之以]?后|新的(?:错误|报错|问题)
not_yet: >-
  (?:\b(?:not|never|nothing|none|neither|cannot|how|anyone|who|to|if)\b|n't|[没未怎如谁])[^.,;。，\n]{0,24}$

# What is said of a version, a flag or a file.
is_good: '\b(?:work(?:s|ed|ing)?|fine|good|ok|fixe[sd])\b|正常|没有?问题|可以'
is_bad: '\b(?:fail|crash|broke|break|die[sd]\b|bad\b|abort|hang|segfault|regress|exit|garb|gibberish|nonsens|slower)|报错|失败|崩|出错|不行'
negation: '\b(?:not?|never|nothing|neither|stop(?:s|ped))\b|n''t|无法|不'
without: '(?:\b(?:without|remov\w+|drop\w*)(?: the)?|去掉|不加|不用)\W{0,3}$'
came_from: '(?:\bup(?:grad|dat)\w+ (?:\S+ )?from|slower than|从)\D{0,24}$'
