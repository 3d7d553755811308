<?xml version="1.0"?>

<valgrindoutput>

<protocolversion>4</protocolversion>
<protocoltool>memcheck</protocoltool>

<preamble>
  <line>Memcheck, a memory error detector</line>
  <line>Copyright (C) 2002-2022, and GNU GPL'd, by Julian Seward et al.</line>
  <line>Using Valgrind-3.19.0 and LibVEX; rerun with -h for copyright info</line>
  <line>Command: ./lossy</line>
</preamble>

<pid>13284</pid>
<ppid>13269</ppid>
<tool>memcheck</tool>

<args>
  <vargv>
    <exe>/usr/bin/valgrind.bin</exe>
    <arg>--leak-check=full</arg>
    <arg>--show-leak-kinds=all</arg>
    <arg>--xml=yes</arg>
    <arg>--xml-file=lossy.xml</arg>
  </vargv>
  <argv>
    <exe>./lossy</exe>
  </argv>
</args>

<status>
  <state>RUNNING</state>
  <time>00:00:00:00.033 </time>
</status>

<error>
  <unique>0x0</unique>
  <tid>1</tid>
  <kind>InvalidFree</kind>
  <what>Invalid free() / delete / delete[] / realloc()</what>
  <stack>
    <frame>
      <ip>0x484417B</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>free</fn>
    </frame>
    <frame>
      <ip>0x1091FB</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>free_twice</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>29</line>
    </frame>
    <frame>
      <ip>0x109237</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>37</line>
    </frame>
  </stack>
  <auxwhat>Address 0x4a404c0 is 0 bytes inside a block of size 8 free'd</auxwhat>
  <stack>
    <frame>
      <ip>0x484417B</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>free</fn>
    </frame>
    <frame>
      <ip>0x1091EF</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>free_twice</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>28</line>
    </frame>
    <frame>
      <ip>0x109237</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>37</line>
    </frame>
  </stack>
  <auxwhat>Block was alloc'd at</auxwhat>
  <stack>
    <frame>
      <ip>0x48417B4</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>malloc</fn>
    </frame>
    <frame>
      <ip>0x1091DF</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>free_twice</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>27</line>
    </frame>
    <frame>
      <ip>0x109237</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>37</line>
    </frame>
  </stack>
</error>


<status>
  <state>FINISHED</state>
  <time>00:00:00:00.518 </time>
</status>

<error>
  <unique>0x1</unique>
  <tid>1</tid>
  <kind>Leak_IndirectlyLost</kind>
  <xwhat>
    <text>96 bytes in 2 blocks are indirectly lost in loss record 1 of 5</text>
    <leakedbytes>96</leakedbytes>
    <leakedblocks>2</leakedblocks>
  </xwhat>
  <stack>
    <frame>
      <ip>0x48465EF</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>calloc</fn>
    </frame>
    <frame>
      <ip>0x1091A1</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>lose_list</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>19</line>
    </frame>
    <frame>
      <ip>0x10920C</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>34</line>
    </frame>
  </stack>
</error>

<error>
  <unique>0x2</unique>
  <tid>1</tid>
  <kind>Leak_DefinitelyLost</kind>
  <xwhat>
    <text>100 bytes in 1 blocks are definitely lost in loss record 2 of 5</text>
    <leakedbytes>100</leakedbytes>
    <leakedblocks>1</leakedblocks>
  </xwhat>
  <stack>
    <frame>
      <ip>0x48417B4</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>malloc</fn>
    </frame>
    <frame>
      <ip>0x10916A</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>lose_block</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>12</line>
    </frame>
    <frame>
      <ip>0x109207</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>33</line>
    </frame>
  </stack>
</error>

<error>
  <unique>0x3</unique>
  <tid>1</tid>
  <kind>Leak_DefinitelyLost</kind>
  <xwhat>
    <text>144 (48 direct, 96 indirect) bytes in 1 blocks are definitely lost in loss record 3 of 5</text>
    <leakedbytes>144</leakedbytes>
    <leakedblocks>1</leakedblocks>
  </xwhat>
  <stack>
    <frame>
      <ip>0x48465EF</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>calloc</fn>
    </frame>
    <frame>
      <ip>0x1091A1</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>lose_list</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>19</line>
    </frame>
    <frame>
      <ip>0x10920C</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>34</line>
    </frame>
  </stack>
</error>

<error>
  <unique>0x4</unique>
  <tid>1</tid>
  <kind>Leak_PossiblyLost</kind>
  <xwhat>
    <text>200 bytes in 1 blocks are possibly lost in loss record 4 of 5</text>
    <leakedbytes>200</leakedbytes>
    <leakedblocks>1</leakedblocks>
  </xwhat>
  <stack>
    <frame>
      <ip>0x48417B4</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>malloc</fn>
    </frame>
    <frame>
      <ip>0x109216</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>35</line>
    </frame>
  </stack>
</error>

<error>
  <unique>0x5</unique>
  <tid>1</tid>
  <kind>Leak_StillReachable</kind>
  <xwhat>
    <text>300 bytes in 1 blocks are still reachable in loss record 5 of 5</text>
    <leakedbytes>300</leakedbytes>
    <leakedblocks>1</leakedblocks>
  </xwhat>
  <stack>
    <frame>
      <ip>0x48417B4</ip>
      <obj>/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so</obj>
      <fn>malloc</fn>
    </frame>
    <frame>
      <ip>0x10922B</ip>
      <obj>/tmp/demo/lossy</obj>
      <fn>main</fn>
      <dir>/tmp/demo</dir>
      <file>lossy.c</file>
      <line>36</line>
    </frame>
  </stack>
</error>

<errorcounts>
  <pair>
    <count>1</count>
    <unique>0x0</unique>
  </pair>
</errorcounts>

<suppcounts>
</suppcounts>

</valgrindoutput>

