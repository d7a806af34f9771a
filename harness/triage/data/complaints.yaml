# Plain things that reporters say. A row is a list of stems, which must all start words of one
# clause. <name> is an entry of words.yaml. Among findings of one strength, the earlier rule wins.
#
# anywhere: rows that count in the title, and in the rest if the report shows no error.
# title: rows that are plain enough only in a title.
# strength, title_strength: the rank of a statement in the rest (1), and in the title (1.12).
# despite_errors: the rest counts even beside an error. refuted_by: a pattern that discounts the rest.
# aside_if: a pattern in the title, under which the rest is only a remark in passing.
# unless: a pattern in the clause. report, unless_report: a pattern anywhere.
# quote: the evidence is the line that `report` found.
rules:
  - class: degenerate-output
    strength: 1.1
    despite_errors: yes
    aside_if: 'slow|performance|speed\b|慢|性能|速度'
    unless: 'garbage.collect|terminal|console|\bui\b|file ?name|progress bar|\blogs? (?:is|are)|日志|终端|控制台|文件名|界面'
    anywhere:
      - ['gibb?erish|jibberish|garbled|garbage|non-?sens|incoheren|word salad|gobbled|乱码|复读|胡言乱语|胡说八道|感叹号']
      - ['repeat(?:s|ing)\b(?! pen| the (?:test|step|request))|repetiti(?:on|ve)\b(?!.pen)', '<output>|itself|same|keep|endless|forever|word|sentence']
      - ['["''“](?-i:[#!?@G]{4,})', '<output>']
      - ['repeated (?:\S+ )?(?:output|answer|respon|word|token|character|text|sentence)']
      - ['重复(?!惩罚|加载|下载|启动|请求|调用|安装)', '输出|回答|回复|生成|一直|不断|无限']
      - ['(?:random|meaningless|unreadable|corrupt(?:ed)?|junk|scrambled) (?:\w+ )?(?:characters|symbols|letters|words|outputs?\b|repl[yi]|respons|text\b|tokens)']
      - ['(?:output|repl(?:y|ies)|response|text)s? (?:(?:is|are|gets?|becomes?) (?:\w+ )?)?(?:corrupt|meaningless|unreadable|scrambled)']
    title:
      - ['(?:infinite|endless|repetition|reasoning|thinking|generation)(?:ly)? loop|loop(?:s|ing)\b|in(?:to)? a loop', '<output>|reasoning|thinking|repeti']
      - ['(?:infinite|endless|never.?ending|non-?stop)(?:ly)? (?:output|generat|respon|repe)|(?:not|never|n.t) stop (?:generat|output|talk)']
      - ['repeat(?:s|ed|ing)?\b(?!.pen|.last)', 'char|word|token(?!s? per)|sentence|phrase|line|chunk|over and over']
      - ['(?:only|(?:is|are) (?:all|just))<gap>(?:hash(?:es| [ms])|exclamation|question marks|dots|symbols|newlines)', '<output>']
      - ['makes? no sense|<unused\d+>', '<output>']
      - ['(?:emits|outputs|prints|generates|returns) (?:only )?repeated']
      - ['(?:endless|infinite|unstopped)(?: \w+)? (?:lines|newlines|spaces|whitespace)']
      - ['nans?\b', '<output>|perplexity|logits|embedding|ppl\b']
      - ['["''“ ]?([^\s\d.=x-])\1{4}(?<![!?！？])|["''“][!?]{3}', '<output>|输出|回答']
      - ['(?:输出|回答|回复|生成)<gap_zh>(?:死循环|停不下来|无限循环|混乱|错乱)|(?:无限|循环)输出|乱(?:答|回答|输出)']

  - class: gpu-oom
    strength: 0.93
    anywhere:
      - ['(?:out of|not enough|insufficient) (?:\w+ )?(?:vram|(?:gpu|cuda|video|device) (?:memory|ram))|(?:gpu|cuda|vram) (?:is |goes |runs )?<oom>']
      - ['<oom>', 'vram|gpu memory|cuda']
      - ['显存 ?(?:直接|就|会)?(?:不足|不够|溢出|oom|爆|耗尽)|(?:爆|超出?)显存']
  - class: host-oom
    strength: 0.93
    anywhere:
      - ['(?:out of|not enough|insufficient) (?:ram\b|(?:system|host|cpu) (?:memory|ram))']
      - ['<oom>', 'ram\b|system memory|kill']
      - ['killed', 'load']
      - ['(?<!gpu)内存(?:不足|不够|耗尽|溢出|爆)|爆内存']
    title:
      - ['(?:gets?|got|is|was|being|process) killed|被 ?(?:kill|杀)']
      - ['(?:ram|system memory) (?:runs out|ran out|(?:is )?exhausted)']
  # "Out of memory" alone does not say which. The rest of the report does, if it names only one.
  - class: host-oom
    strength: 0.92
    anywhere: [['<oom>']]
    report: '\bram\b|\bkill|\bswap|内存'
    unless_report: 'vram|cuda|显存|nvidia|rocm|vulkan|\b[RG]TX'
  - class: gpu-oom
    strength: 0.92
    anywhere: [['<oom>']]
    report: 'vram|gpu|cuda|显存|显卡|\b[RG]TX'
    unless_report: '\bkill|\bswap|system (?:memory|ram)(?!")|cpu.only|内存'

  - class: context-overflow
    strength: 0.84
    anywhere:
      - ['(?:input|prompt)s? (?:\w+ )?exceed(?:s|ing)?<gap>context', '<fails>|crash']
    unless: 'vram|memory|batch'
    title:
      - ['(?:exceed\w*|(?:longer|larger|bigger) than)<gap>(?:context|n_ctx|num_ctx|cache_lens)|context (?:\w+ )?(?:overflow|exceeded)']
      - ['超[过出]<gap_zh>(?:上下文|最大长度|cache_lens)']
  - class: cpu-isa
    title:
      - ['(?:without|no|non|lacks?|lacking)[ -]avx', '<fails>|crash|<not> (?:run|start|work)']
  - class: driver-too-old
    title: [['driver(?: version)? (?:is )?too old|驱动(?:版本)?(?:过|太)(?:低|旧)']]
  - class: model-corrupt
    title: [['corrupt(?:ed)? (?:model|gguf|blob)|(?:model|gguf)(?: file)? (?:is )?corrupt|模型(?:文件)?损坏']]
  - class: model-unsupported
    unless: 'gpu|cuda|cpu|gfx|arm|x86|tool|think|chat|embedding|insert'
    title:
      - ['(?:unsupported|unknown|unrecogni[sz]ed) (?:model|architecture|quant|tensor type)']
      - ['(?:model|architecture|quant\w*)(?: \S+)? (?:is )?(?:not |un)supported|不支持的?(?:模型(?:类型|架构)|量化)']
  - class: missing-library
    title:
      - ['missing|not found|<not> (?:find|locate)|缺少|缺失|找不到', '[\w+.-]{1,60}\.(?:dll|so|dylib)\b|dlls?\b|shared (?:librar|object)|libcu(?:da|blas)']
      - ['lib[\w+-]{1,40}\.(?:so|musl|dylib)|[\w+-]{1,40}\.dll\b', 'depend|requires|needs', '<fails>|<not> (?:work|run|load|start)']
  - class: abi-mismatch
    title: [['glibc|libstdc\+\+', '<conflict>|requires|needs|not found|版本']]
  - class: toolchain-mismatch
    title: [['<compiler>', '<conflict>|unsupported|not supported']]
  - class: python-dependency
    title:
      - ['(?:dependency|version|package) conflict|conflicting dependenc|(?:依赖|版本)包?冲突']
      - ['depend(?:s|ency|encies) (?:error|issue|problem)|missing (?:python )?(?:module|package)|依赖包?(?:错误|报错|问题|缺失)|缺少依赖']
      - ['<package>', '<conflict>|importerror|modulenotfound|<not> work with']

  - class: download-failed
    unless: 'git pull|pull request|try pulling|\b(?:after|then|succe\w+|load\w*)\b|downloaded|后|已下载|下载好|下载的'
    title:
      - ['<not><gap>(?:pull|download)\b']
      - ['(?:pull|download)(?:s|ing)?\b', '<fails>|time[sd]? ?out|problem|issues? (?:w|in|pull|down)|<not> work|restarts|resets|reverts']
      - ['(?:下载|拉取)<gap_zh>(?:<fails_zh>|超时|中断)|(?:无法|不能)(?:正常)?(?:下载|拉取)']
      - ['下载不下来|(?:link|url|wheel|download)s?<gap>404\b']
  - class: build-error
    unless: '\bafter (?:\w+ )?(?:install|build|compil)|\bthen (?:\w+ )?(?:launch|run|start|load)|\b(?:build|b) ?\d{3}|(?:latest|recent|new|release|binary|prebuilt) builds?|successful|shader|pipeline|grammar|graph|template|install\w* (?:\w+ )?model|(?:安装|编译)(?:完|成功|好|之?后)|正常编译'
    anywhere:
      - ['compile bug']  # the title that llama.cpp's form gives
      - ['(?:fail(?:s|ed|ing)?|unable) to (?:compile|build)\b|compilation (?:fail|error)|the build fail(?:s|ed)(?! too)|编译(?:失败|报错|出错|错误|不过|不通过)']
    title:
      - ['<not> (?:\w+ )?(?:compil(?:e|ing)|(?:re)?build(?:ing)?|install|link)\b']
      - ['<not> be (?:built|compiled|installed)']
      - ['(?:build(?:s|ing)?|compil(?:e|ing|ation|er)|install(?:ing|ation|\.sh)?|cmake|link(?:er|ing))<gap>(?:<fails>)(?! to (?:load|run|start|detect|use))']
      - ['(?:build|compil\w+|install\w*) (?:issue|problem|bug\b)']
      - ['make <fails>']
      - ['(?:<fails>|issues?|problems?|trouble)(?: \w+){0,2} (?:building|compiling|installing|compilation|installation)\b']
      - ['(?:<fails>) (?:when|while|during|on|in) (?:\w+ ){0,2}(?:build|compile|install|c?make)\b']
      - ['(?:pip3? install|install\.sh)(?!.*\b(?:launch|run|start|import|load))', '<fails>']
      - ['(?:编译|安装|构建|install\.sh|pip install\W*\S{0,30}|build)[^\n,;。；！？运启]{0,20}?(?:<fails_zh>)|(?:无法|不能)(?:编译|安装|构建)']

  - class: hang
    strength: 0.9
    unless: '\b(?:i|we)(?:.m|.ve| am| are| have)?(?: been| got| really| still| completely)* stuck|pip freeze|hang of|stuck (?:with|on this|for (?:\w+ )?(?:days|weeks))'
    anywhere:
      - ['hang(?:s|ing|ed)?\b|hung\b|freez|froze|stuck|stall(?:s|ed|ing)\b|dead ?lock|unresponsive|locks? up|卡住|卡死|卡在|假死|死锁|夯住|[堵阻]塞住|挂起']
      - ['infinit|endless|forever|indefinite', 'load|start|wait|spin|block']
      - ['(?:stop(?:s|ped)?|never) (?:\w+ )?(?:respond|(?:process|accept|serv)ing (?:\w+ ){0,2}requests|returns\b(?! an?\b| the)|returned\b(?! an?\b| the)|finish|completes)']
      - ['一直(?:无法|没有?|无|不)<gap_zh>(?:返回|响应|反应|回复|回答|输出)|一直(?:在|处于)?(?:加载中|转圈|等待|loading)']
    title:
      - ['(?:not|n.t) respond(?:ing)?\b(?! (?:with|in|correct|proper|as))|no response\b|(?:无|没有?|不)(?:响应|反应)']
      - ['never (?:loads|ends)|一直在加载']

  - class: wrong-output
    strength: 0.85
    title_strength: 1.09  # the rest may say that the output is noise
    unless: 'format|shape|(?:output|embedding) size|dimension|header|status|\bcode\b|field|count|usage|\btime|tool.?call|\bapi\b|\bjson\b|what.s wrong|doing wrong|went wrong|格式|截断|中断'
    anywhere:
      - ['(?:wrong|incorrect|worse|inaccurate|degraded|irrelevant|unrelated|off-topic)(?: \w+)? (?:outputs?\b|answers?\b|repl[yi]|results|responses?\b|quality|perplexity|embeddings|logits)']
      - ['(?:outputs?|answers?|repl(?:y|ies)|results|responses?|quality|perplexity|embeddings|logits)<gap>(?:wrong|incorrect|worse|inaccura|degrad|irrelevant|unrelated|off-topic)']
      - ['答非所问|(?:回答|结果)(?:不对|不正确|错误)']
    title:
      - ['(?:bad|poor|low|strange|weird|odd|broken|wrong|incorrect)(?: \w+)? (?:outputs?\b|answer|repl[yi]|result|respons|quality|generation\b(?! speed| perf)|accuracy)']
      - ['(?:inference|outputs?|answers?|responses?) (?:is |are )?(?:messed up|chaotic|stunted|poor|bad|weird|strange)|(?:quality|accuracy|perplexity) (?:drop|loss|regress|degrad)|hallucinat|幻觉']
      - ['(?:different|inconsistent|differ(?:s|ing))(?: \w+)? (?:outputs?\b|answer|result|embeddings|logits)']
      - ['(?:outputs?|embeddings|logits|scores) (?:differs?|(?:is|are) (?:different|inconsistent))\b|(?:分数|得分|向量)不一致']
      - ['(?:回答|回复|输出|结果|效果|精度)(?:内容|质量)?(?:很|变|明显)?(?:异常|不正常|不一致|不准|差|下降|低于)']

  - class: unused-gpu
    strength: 0.82
    aside_if: '<fails>|crash|<fails_zh>'
    anywhere:
      - ['only (?:\w+ ){0,3}(?:one|1|single|first) (?:of (?:\w+ ){1,3})?(?:\w+ )?(?:gpu|card)', 'us(?:e|ing)|utili[sz]|run|load|found|detect|work']
      - ['<not> (?:\w+ ){0,2}(?:us(?:e|ing)|utili[sz]\w+|detect\w*) (?:all|both|multiple|(?:the |my )?(?:second|other))(?: of)?(?: the| my| available)*(?: \w+)? gpu']
      - ['(?:second|2nd|other) gpus?<gap>(?:<not> (?:being )?(?:used|utili[sz]ed|detected)|idle|unused)']
      - ['(?:只|仅)<gap_zh>(?:一|1|单)[张个块]? ?(?:显?卡|gpu)', '用|跑|运行|加载|占']
      - ['<not_zh>(?:使用|利用|加载|调用)(?:所有|全部|多[张个块]?)的? ?(?:显?卡|gpu)']
    unless: 'fine|\bworks\b|\b(?:if|when|with|i|we|tr(?:y|ied))\b(?=.*\bonly)|正常|我只有|试|时'
    title:
      - ['gpus', '<not> us(?:e|ing) them all']
      - ['<not> (?:be |being )?(?:split|spread|distribut)\w*<gap>gpus']

  - class: gpu-unavailable
    strength: 0.79
    unless: '(?:memory|vram)(?!\W{1,3}0 ?[GM]?B)|显存'  # a wrong size is another fault, but none at all is this one
    anywhere:
      - ['<not> initiali[sz]e (?:the )?(?:cuda|gpu)|无法初始化 ?(?:cuda|gpu|显卡)']
      - ['<not> (?:\w+ ){0,2}(?:detect|recogni[sz]|discover|find|see)(?:e|s|ing)?<gap><gpu>|(?:cannot|can.t|unable to) access<gap><gpu>']
      - ['<gpu><gap><not> (?:\w+ ){0,3}(?:detected|recogni[sz]ed|discovered|visible)']
      - ['(?:(?:无法|不能|未能?|没有?)(?:识别|检测|发现|找)到?|(?:识别|检测|找)不[到了])<gap_zh><gpu_zh>']
    title:
      - ['no (?:\w+ )?<gpu> (?:is |was )?(?:found|detected|available)|<gpu> (?:is )?(?:not (?:found|available)|unavailable|undetected)']
      - ['(?:loses|lost|losing) (?:the |its |access to (?:the )?)?gpus?\b|cuda\.is_available\S* (?:is |returns )?false']
      - ['(?:gfx\d+\w?|radeon|nvidia|rocm)<gap>not (?:detected|recogni[sz]ed)|gpu (?:discovery|detection) (?:fail|broken)|fail\w* (?:\w+ )?gpu (?:discovery|detection)']
    refuted_by: &offloaded 'offloaded [1-9]\d{0,3}/'
  # The GPU went unused. Healthy logs hold the first two lines too, so they count only with that.
  - class: arch-mismatch
    report: compute capability not in compiled architectures
    quote: report
    strength: 0.8
    refuted_by: *offloaded
    unless: &on_purpose '\bfully\b|\bfull\b|entire|\b(?:i|we) (?:do|am|are)(?: not|n.t)|\bi.m not|fine|\bcrash|充分|cpu.only (?:build|machine|server|box|system)'
    anywhere: &unused
      - ['<not> (?:\w+ ){0,3}(?:us(?:e|es|ed|ing)|utili[sz]\w+|offload\w*|(?:run\w*|load\w*|work\w*)(?: \w+){0,2} (?:on|in|into|onto|to))<gap><gpu>']
      - ['<gpu><gap><not> (?:\w+ ){0,3}(?:used|utili[sz]ed|in use|engaged|work(?:ing)?\b)']
      - ['<gpu> (?:is |stays |remains |sits )(?:idle|unused|ignored)']
      - ['(?:only|just) (?:us(?:e|es|ing)|run\w* on|load\w* (?:on|in|into))(?: the| my)? cpu|(?:us(?:es|ing)|run(?:s|ning) on) (?:only (?:the |my )?cpu|(?:the |my )?cpu only)']
      - ['cpu\b', '(?:instead of|rather than) (?:\w+ ){0,2}gpu|despite|f[ae]ll(?:s|ing)? ?back|does inference']
      - ['(?:reverts|reverting|switches|defaults|defaulting)(?: back)? to(?: using| the)? cpu']
      - ['(?:runs?|running|shows?|says) (?:on |at )?100 ?% cpu', 'only|ollama ps|gpu']
      - ['no gpu (?:activity|usage|utili[sz]ation)']
      - ['(?<![\d./])0 ?%', 'gpu[ -](?:usage|util|load)']
      - ['(?:gpu|显卡) ?(?:利用|使用|占用)率\D{0,4}0(?![\d.])']
      - ['<not_zh>被?(?:使用|调用|利用|用到|用上|用|走|加载到?|挂载到|在) ?(?:gpu|显卡)|(?:gpu|显卡) ?(?:没有?|未)被?(?:使用|调用|用上|工作)']
      - ['(?:只|仅)(?:能|会)?(?:使?用了?|在|以) ?cpu|回退到? ?cpu']
    title: &unused_in_title
      - ['(?:runs|running|loads|loaded|loading|uses|using)(?: \w+)?(?: on| in| into)?(?: the)? cpu', 'still|always|why|by default|even|now\b|not (?:the )?gpu']
      - ['(?:--)?(?:n.)?gpu.layers|-?ngl\b|num_gpu', 'no effect|ignored|<not> (?:work|do anything)']
      - ['(?:gpu|cuda) (?:support|acceleration) (?:is )?(?:missing|lost|gone|disabled)']
      - ['no layers (?:are |get )?offloaded|ram instead of (?:the )?(?:vram|gpu)|(?:跑|运行|加载)[在到]了? ?cpu ?上(?!.*(?:报错|失败|慢))']
      - ['no gpu (?:use|accel|offload)|ignor\w+<gap>gpu']
      - ['gpu\b<gap>but<gap><not> (?:\w+ )?(?:us(?:e|es|ed|ing)|run\w* on) it']
  - {class: gpu-unavailable, report: no compatible gpus were discovered, quote: report,
     strength: 0.8, refuted_by: *offloaded, unless: *on_purpose, anywhere: *unused, title: *unused_in_title}
  - {class: cpu-fallback,
     strength: 0.8, refuted_by: *offloaded, unless: *on_purpose, anywhere: *unused, title: *unused_in_title}

  - class: multi-gpu-comm
    unless: 'build|compil|install|\.so\b|symbol'
    title: [['nccl', '<fails>|time[sd]? ?out|<fails_zh>|超时']]
  - class: bad-argument
    title:
      - ['(?:invalid|unrecogni[sz]ed|unsupported) (?:argument|parameter|option|flag) `?--\w']
      - ['--[\w-]{1,40}`? (?:flag |option |argument )?(?:is )?(?:not |un)recogni[sz]ed']
  - class: kernel-fault
    title_strength: 1.02
    unless: 'build|compil|install|memory|driver|init'
    unless_report: '<oom>'
    title: [['cuda errors?\b|illegal memory access|cublas error']]
  # A bare "crash" is the engine's native code, unless something else crashed, or Python may have raised.
  - class: native-crash
    title_strength: 1.01
    unless: '\b(?:app|gui|ui|webui|browser|tray|installer|system|computer|pc|machine|laptop|windows|macos|display|driver) (?:\w+ )?crash|crash\w* (?:my |the )?(?:\w+ )?(?:system\b(?! prompt)|computer|pc\b|machine|laptop|terminal|browser)|\.py\b|mismatch|shape|系统|电脑'
    # A title that speaks of video memory suspects it, so the crash may be only a symptom.
    unless_report: '<exception>|ktransformer|xinference|<oom>|[显内]存(?:不足|不够|溢出)|\A.{0,250}(?:vram|gpu memory|显存)'
    strength: 0.75
    anywhere:
      - ['(?:llama[-.](?:server|cli|bench|cpp)|ollama|server|runner) (?:(?:is|will|just|also|always|then|keeps) ){0,2}crash']
    title:
      - ['crash|seg ?fault|seg\.? fault|core ?dump|assert(?:ion)? fail|ggml_(?:assert|abort)|kernel di(?:es|ed)|崩溃|闪退']
      - ['null.?(?:pointer|ptr) deref|use.after.free|(?:stack|heap|buffer).overflow|(?:server|cli|runner) aborts|kernel restarts']
  - class: other-backend
    title_strength: 0.65
    unless: 'works|\bbuild|compil|docker|image|message'
    title:
      - ['<other_back_end>(?: back ?end)?(?:\W| -)?(?: on \S+)?(?: is| does)?(?: still| \w+ly)? (?:broken|fail(?:s|ed|ure)|error|<not> work)']
      - ['(?:broken|fail(?:s|ed)|<not> work(?:ing)?) (?:when \w+ )?(?:on|with|under) (?:the )?<other_back_end>']

  - class: slow
    strength: 0.7
    title_strength: 0.95
    aside_if: '<fails>|crash|<not> (?:\w+ )?(?:work|run|load|start)|<fails_zh>|无法'
    anywhere:
      - ['slow(?:er|down|(?:s|ed)? down|ness)|sluggish|(?:很|非常|特别|太|极|变|缓|较|巨|超级?|过|速度)慢|慢了']
      - ['slow(?:ly)?\b', 'very|too|extremely|really|so\b|painfully|incredibly|generat|prefill|decod|prompt|respons']
      - ['regress|drop|degrad|decreas|halved|poor|worse|low(?:er)?\b|下降|降低|只有', 'perf(?:ormance)?\b(?! (?:in|on) (?:\w+ )?(?:task|benchmark))|speed\b|throughput|t/s|tps\b|tok(?:en)?s?/s|tokens per sec|速度|性能|吞吐']
    title:
      - ['slow|(?:bad|terrible|abysmal) (?:\w+ )?(?:performance|speed)|performance (?:issue|problem|loss|hit|gap|discrepancy)|high latency|慢|(?:性能|速度)问题']
      - ['tak(?:es?|ing)<gap>(?:long|forever|minutes|ages)']
      - ['(?:延迟|耗时)<gap_zh>(?:[很太过较][高大]|长|久)']
      - ['speed\b|throughput|tokens?/s|t/s', 'half|(?:one.)?third|quarter|fraction|less than|only']
      - ['(?:only|just|仅有?|只有|才) ?(?:\w+ )?[\d.]+ ?个? ?(?:tok(?:en)?s? ?(?:/|per )s|t/s|tps)']
      - ['(?:速度|性能|吞吐量?)<gap_zh>(?:低|差|不理想|不如|不及|没有?预期|达不到|上不去)']

# These name no class. They tell `hunt --like` what to try first.
hints:
  wont_load:
    - ['load|start|加载|启动', '(?:not|\w+n.t|cannot|no longer)\b|fail|unable|refus|error|失败|无法']
  long_prompt:
    - ['long|large|big|长', 'prompt|context|input|document|text|file|上下文|输入|提示']
  edits:
    - ['edit(?:s|ed|ing)?\b|regenerat|multi-?turn|follow-?up|多轮|重新生成']
    - ['second|later|earlier|previous|several|few|long', 'turn|message|chat|conversation']
  at_once:
    - ['parallel|concurren|simultaneous|at once|same time|并发', 'request|user|client|slot|请求']
